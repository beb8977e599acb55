/*
 * Queues the replies that one connection has yet to write. A reply's head is copied, and its data
 * is sent from the buffer that holds it.
 *
 * Large data is not even copied into the socket: its pages are passed through a pipe with
 * vmsplice() and splice(). The kernel keeps such pages for an unknown time, so they must come from
 * buffer_pages_for_splice(). If splicing fails, the data is copied instead. SIGPIPE must be
 * ignored.
 *
 * Only one thread may use a queue.
 */
#ifndef PROXY_FRONT_SENDQ_H
#define PROXY_FRONT_SENDQ_H

#include <sys/queue.h>
#include <sys/uio.h>

#include "nfs/buffer.h"
#include "proxy/core/mem_budget.h"

/* This is a reply in the form that reply_encode() produces. */
struct encoded_reply {
	struct iovec head;
	struct iovec tail;
	struct buffer *record; /* the buffer that contains `tail` */
	struct mem_charge charge;
};

/* The pipe is opened on first use. A zeroed struct has none yet. */
struct splice_pipe {
	int fds[2];
	bool open, unavailable;
	size_t queued; /* bytes in the pipe that have not reached the socket */
};

struct sendq {
	STAILQ_HEAD(, send_buf) bufs;
	struct send_buf *open_buf; /* the last of `bufs`, if another reply may be added to it */
	unsigned count;            /* replies in the queue */
	size_t bytes;
	size_t written; /* bytes of the first of `bufs` that have been sent */
	struct splice_pipe pipe;
};

enum sendq_state {
	SENDQ_EMPTY,
	SENDQ_BLOCKED,
	SENDQ_BROKEN,
};

void sendq_init(struct sendq *sendq);

/* Copies the head, takes a reference to the record, and takes over the charge. */
void sendq_add(struct sendq *sendq, const struct encoded_reply *encoded);

/* Writes as much as the socket takes, and sets `*progress` if anything was written. */
enum sendq_state sendq_flush(struct sendq *sendq, int fd, bool *progress, int64_t now);

/* Discards the replies, releases their charges, and closes the pipe. */
void sendq_clear(struct sendq *sendq, int64_t now);

/* Opens the pipe if need be. Returns false if splicing is unavailable, so data must be copied. */
bool sendq_open_pipe(struct sendq *sendq);

#endif
