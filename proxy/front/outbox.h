/* The replies that one connection has yet to write. Data is sent from where it lies. One thread. */
#ifndef PROXY_FRONT_OUTBOX_H
#define PROXY_FRONT_OUTBOX_H

#include <sys/queue.h>
#include <sys/uio.h>

#include "nfs/buffer.h"
#include "proxy/front/budget.h"
#include "proxy/front/conduit.h"

/* An encoded reply, as reply_encode() gives it. */
struct answer {
	struct iovec head;
	struct iovec tail;
	struct buffer *record; /* where the tail lies */
	struct charge charge;
};

struct outbox {
	STAILQ_HEAD(, parcel) parcels;
	struct parcel *open; /* the last, if another reply may join it */
	unsigned count;      /* of replies */
	size_t bytes;
	size_t written; /* of the first parcel */
	struct conduit conduit;
};

enum outbox_state {
	OUTBOX_EMPTY,
	OUTBOX_BLOCKED,
	OUTBOX_BROKEN,
};

void outbox_init(struct outbox *outbox);

/* Copies the head, holds the record, and takes over the charge. */
void outbox_add(struct outbox *outbox, const struct answer *answer);

/* Sets *progress if any byte was written. */
enum outbox_state outbox_flush(struct outbox *outbox, int fd, bool *progress, int64_t now);

void outbox_clear(struct outbox *outbox, int64_t now);

#endif
