/* A batch of replies that are sent with one system call. Only the kernel copies their data. */
#ifndef SYNTH_BATCH_H
#define SYNTH_BATCH_H

#include <sys/uio.h>

#include "../load/connection.h"
#include "answer.h"

#define BATCH_PIECES 1024 /* IOV_MAX */

/* A zeroed batch is empty. The replies' headers are in the connection's own buffer. */
struct batch {
	struct iovec pieces[BATCH_PIECES];
	unsigned sent, count;
	size_t bytes;
};

/* Returns where to write the next reply, or NULL if the batch must be flushed first. */
uint8_t *batch_reserve(const struct batch *batch, struct connection *client);
void batch_commit(struct batch *batch, struct connection *client, struct answer reply);

/* Returns whether all has been sent. */
bool batch_flush(struct batch *batch, struct connection *client);

#endif
