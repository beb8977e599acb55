/* Replies that go out in one system call. Their data is not copied until the kernel does it. */
#ifndef SYNTH_BATCH_H
#define SYNTH_BATCH_H

#include <sys/uio.h>

#include "../load/connection.h"
#include "answer.h"

#define BATCH_PIECES 1024 /* IOV_MAX */

/* All zeros is an empty one. The replies' heads lie in the connection's own buffer. */
struct batch {
	struct iovec pieces[BATCH_PIECES];
	unsigned sent, count;
	size_t bytes;
};

/* Where to write the next reply, or NULL if the batch must be flushed first. */
uint8_t *batch_reserve(const struct batch *batch, struct connection *client);
void batch_commit(struct batch *batch, struct connection *client, struct answer reply);

/* Returns whether all has been sent. */
bool batch_flush(struct batch *batch, struct connection *client);

#endif
