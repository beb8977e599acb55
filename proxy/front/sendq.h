/* The replies that one connection has yet to write. Data is sent from where it lies. One thread. */
#ifndef PROXY_FRONT_SENDQ_H
#define PROXY_FRONT_SENDQ_H

#include <sys/queue.h>
#include <sys/uio.h>

#include "nfs/buffer.h"
#include "proxy/core/mem_budget.h"

/* An encoded reply, as reply_encode() gives it. */
struct encoded_reply {
	struct iovec head;
	struct iovec tail;
	struct buffer *record; /* where the tail lies */
	struct mem_charge charge;
};

/* All zeros is one that has no pipe yet. */
struct splice_pipe {
	int fds[2];
	bool open, unavailable;
	size_t queued; /* in the pipe */
};

struct sendq {
	STAILQ_HEAD(, send_buf) bufs;
	struct send_buf *open_buf; /* the last, if another reply may join it */
	unsigned count;            /* of replies */
	size_t bytes;
	size_t written; /* of the first parcel */
	struct splice_pipe pipe;
};

enum sendq_state {
	SENDQ_EMPTY,
	SENDQ_BLOCKED,
	SENDQ_BROKEN,
};

void sendq_init(struct sendq *sendq);

/* Copies the head, holds the record, and takes over the charge. */
void sendq_add(struct sendq *sendq, const struct encoded_reply *encoded);

/* Sets *progress if any byte was written. */
enum sendq_state sendq_flush(struct sendq *sendq, int fd, bool *progress, int64_t now);

void sendq_clear(struct sendq *sendq, int64_t now);

/* Returns false if the kernel will not have it, and the pages are then to be copied. */
bool sendq_open_pipe(struct sendq *sendq);

#endif
