#include "proxy/front/sendq.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nfs/record.h"
#include "nfs/wire.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/memory.h"

/* One sendmsg() takes at most this many. Each send_buf needs up to four. */
#define MAX_IOVECS 384

/* Replies without data share a send_buf of this size, as each iovec costs time in the kernel. */
#define SHARED_BUF_SIZE 900

/* Smaller data is copied faster than it is spliced. */
#define MIN_ZEROCOPY 49152

#define CPU_PREFETCH_BYTES 4096
#define CACHE_LINE 64

/* This holds the heads of one or more replies, and refers to the data of the last one. */
struct send_buf {
	STAILQ_ENTRY(send_buf) entry;
	struct iovec tail;
	struct iovec zerocopy; /* the part of `tail` that can be spliced */
	struct buffer *record;
	struct mem_charge charge;
	unsigned reply_count;
	size_t head_size, head_capacity; /* including the record marks */
	char head[];
};

/* This is what one system call sends: `iov` if it has any entries, and otherwise `zerocopy`. */
struct send_batch {
	struct iovec iov[MAX_IOVECS];
	size_t count, bytes;
	size_t skip;
	struct iovec zerocopy; /* the pages that follow `iov` */
	bool more;             /* more bytes of the same reply follow `zerocopy` */
};

void
sendq_init(struct sendq *sendq)
{
	*sendq = (struct sendq){ 0 };
	STAILQ_INIT(&sendq->bufs);
}

bool
sendq_open_pipe(struct sendq *sendq)
{
	struct splice_pipe *pipe = &sendq->pipe;

	if (!pipe->open && !pipe->unavailable) {
		pipe->open = pipe2(pipe->fds, O_NONBLOCK | O_CLOEXEC) == 0;
		pipe->unavailable = !pipe->open && !fd_shortage_check_errno(errno);
		/* A failure here is harmless, as a smaller pipe only needs more system calls. */
		if (pipe->open)
			fcntl(pipe->fds[1], F_SETPIPE_SZ, WIRE_MAX_DATA);
	}
	return pipe->open && !pipe->unavailable;
}

static void
close_pipe(struct splice_pipe *pipe)
{
	if (pipe->open) {
		close(pipe->fds[0]);
		close(pipe->fds[1]);
	}
	*pipe = (struct splice_pipe){ 0 };
}

/*
 * Works like send(). `pages` is the whole unsent part of a zerocopy range, including what is in the
 * pipe already. `more` says that other bytes follow at once. Returns 0 if splicing has turned out
 * to be unavailable.
 */
static ssize_t
splice_pages(struct splice_pipe *pipe, int fd, struct iovec pages, bool more)
{
	ssize_t moved;

	if (pipe->queued == 0) {
		moved = vmsplice(pipe->fds[1], &pages, 1, SPLICE_F_NONBLOCK);
		pipe->unavailable = moved <= 0;
		if (pipe->unavailable)
			return 0;
		pipe->queued = (size_t)moved;
	}
	moved = splice(pipe->fds[0], NULL, fd, NULL, pipe->queued,
		       SPLICE_F_NONBLOCK |
			       (more || pipe->queued < pages.iov_len ? SPLICE_F_MORE : 0));
	if (moved > 0) {
		pipe->queued -= (size_t)moved;
	} else if (moved < 0 && (errno == EINVAL || errno == ENOSYS || errno == EPERM)) {
		close_pipe(pipe);
		pipe->unavailable = true;
		return 0;
	}
	return moved;
}

static size_t
wire_size(const struct send_buf *buf)
{
	return buf->head_size + WIRE_PADDED(buf->tail.iov_len);
}

static struct send_buf *
get_buf(struct sendq *sendq, const struct encoded_reply *encoded, size_t head_size)
{
	struct send_buf *buf = sendq->open_buf;
	size_t capacity = encoded->tail.iov_len > 0 ? head_size : MAX(head_size, SHARED_BUF_SIZE);

	if (buf != NULL && buf->charge.share == encoded->charge.share &&
	    buf->head_size + head_size <= buf->head_capacity)
		return buf;
	buf = must(malloc(sizeof(*buf) + capacity));
	*buf = (struct send_buf){ .charge.share = encoded->charge.share,
				  .head_capacity = capacity };
	STAILQ_INSERT_TAIL(&sendq->bufs, buf, entry);
	return buf;
}

/*
 * The data of a small cache hit is unlikely to be in the CPU's cache. It can be loaded while the
 * next calls are served.
 */
static void
cpu_prefetch(struct iovec data)
{
	for (size_t at = 0; at < MIN(data.iov_len, CPU_PREFETCH_BYTES); at += CACHE_LINE)
		__builtin_prefetch((char *)data.iov_base + at, 0, 2);
}

void
sendq_add(struct sendq *sendq, const struct encoded_reply *encoded)
{
	size_t head_size = RECORD_MARK_SIZE + encoded->head.iov_len;
	struct send_buf *buf = get_buf(sendq, encoded, head_size);
	char *head = buf->head + buf->head_size;

	record_mark(head, encoded->head.iov_len + WIRE_PADDED(encoded->tail.iov_len));
	memcpy(head + RECORD_MARK_SIZE, encoded->head.iov_base, encoded->head.iov_len);
	buf->head_size += head_size;
	buf->charge.bytes += encoded->charge.bytes;
	buf->reply_count++;
	sendq->count++;
	sendq->bytes += head_size + WIRE_PADDED(encoded->tail.iov_len);
	sendq->open_buf = encoded->tail.iov_len == 0 ? buf : NULL;
	if (encoded->tail.iov_len == 0)
		return;
	buf->tail = encoded->tail;
	buf->record = buffer_hold(encoded->record);
	if (encoded->tail.iov_len >= MIN_ZEROCOPY)
		buf->zerocopy = buffer_pages_for_splice(encoded->record, encoded->tail);
	else
		cpu_prefetch(encoded->tail);
}

static void
free_first_buf(struct sendq *sendq, int64_t now)
{
	struct send_buf *buf = STAILQ_FIRST(&sendq->bufs);

	STAILQ_REMOVE_HEAD(&sendq->bufs, entry);
	sendq->count -= buf->reply_count;
	sendq->bytes -= wire_size(buf);
	if (sendq->open_buf == buf)
		sendq->open_buf = NULL;
	mem_budget_uncharge(buf->charge, now);
	buffer_release(buf->record);
	free(buf);
}

/* Returns the part of `data` that has not been sent yet. */
static struct iovec
skip_sent(struct send_batch *batch, void *data, size_t size)
{
	size_t skip = MIN(batch->skip, size);

	batch->skip -= skip;
	return (struct iovec){ size > 0 ? (char *)data + skip : NULL, size - skip };
}

static void
add_iovec(struct send_batch *batch, void *data, size_t size)
{
	batch->iov[batch->count] = skip_sent(batch, data, size);
	batch->bytes += batch->iov[batch->count].iov_len;
	batch->count += batch->iov[batch->count].iov_len > 0;
}

/* Collects what one system call can send, stopping at the first range that is to be spliced. */
static void
fill_batch(struct sendq *sendq, struct send_batch *batch)
{
	static char padding[3];

	batch->count = batch->bytes = 0;
	batch->zerocopy = (struct iovec){ 0 };
	batch->more = false;
	batch->skip = sendq->written;
	for (struct send_buf *buf = STAILQ_FIRST(&sendq->bufs);
	     buf != NULL && batch->count + 4 <= MAX_IOVECS; buf = STAILQ_NEXT(buf, entry)) {
		char *tail = buf->tail.iov_base;
		size_t size = buf->tail.iov_len, done = 0;

		add_iovec(batch, buf->head, buf->head_size);
		if (size == 0)
			continue;
		if (buf->zerocopy.iov_len > 0 && sendq_open_pipe(sendq)) {
			done = (size_t)((char *)buf->zerocopy.iov_base - tail);
			add_iovec(batch, tail, done);
			batch->zerocopy =
				skip_sent(batch, buf->zerocopy.iov_base, buf->zerocopy.iov_len);
			done += buf->zerocopy.iov_len;
			batch->more = done < size;
			if (batch->zerocopy.iov_len > 0)
				return;
		}
		add_iovec(batch, tail + done, size - done);
		add_iovec(batch, padding, WIRE_PADDED(size) - size);
	}
}

static void
consume_sent(struct sendq *sendq, size_t sent, int64_t now)
{
	struct send_buf *buf;

	sendq->written += sent;
	while ((buf = STAILQ_FIRST(&sendq->bufs)) != NULL && sendq->written >= wire_size(buf)) {
		sendq->written -= wire_size(buf);
		free_first_buf(sendq, now);
	}
}

enum sendq_state
sendq_flush(struct sendq *sendq, int fd, bool *progress, int64_t now)
{
	struct send_batch batch;

	while (sendq->count > 0) {
		struct msghdr message = { .msg_iov = batch.iov };
		ssize_t sent;

		fill_batch(sendq, &batch);
		message.msg_iovlen = batch.count;
		if (batch.count > 0)
			sent = sendmsg(fd, &message,
				       MSG_NOSIGNAL | (batch.zerocopy.iov_len > 0 ? MSG_MORE : 0));
		else
			sent = splice_pages(&sendq->pipe, fd, batch.zerocopy, batch.more);
		if (sent < 0)
			return errno == EAGAIN || errno == EINTR ? SENDQ_BLOCKED : SENDQ_BROKEN;
		*progress = true;
		consume_sent(sendq, (size_t)sent, now);
		if ((size_t)sent < batch.bytes || sendq->pipe.queued > 0)
			return SENDQ_BLOCKED;
	}
	return SENDQ_EMPTY;
}

void
sendq_clear(struct sendq *sendq, int64_t now)
{
	while (sendq->count > 0)
		free_first_buf(sendq, now);
	sendq->written = 0;
	close_pipe(&sendq->pipe);
}
