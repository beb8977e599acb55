#include "proxy/front/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "nfs/record.h"
#include "nfs/wire.h"
#include "proxy/base/memory.h"

#define MAX_PIECES 384

/* Replies without data share a parcel, as the kernel takes its time over each piece. */
#define SHARED_ROOM 900

/* Less is copied faster than it is lent. */
#define MIN_LOAN 49152

#define PRELOAD 4096
#define CACHE_LINE 64

/* The heads of some replies, and the data of the last. */
struct parcel {
	STAILQ_ENTRY(parcel) entry;
	struct iovec tail;
	struct iovec loan; /* the part of the tail that need not be copied */
	struct buffer *record;
	struct charge charge;
	unsigned replies;
	size_t head_size, head_room; /* with the record marks */
	char head[];
};

struct batch {
	struct iovec pieces[MAX_PIECES];
	size_t count, bytes;
	size_t skip;
	struct iovec loan; /* that follows the pieces */
	bool more;         /* follows that */
};

void
outbox_init(struct outbox *outbox)
{
	*outbox = (struct outbox){ 0 };
	STAILQ_INIT(&outbox->parcels);
}

static size_t
size_of(const struct parcel *parcel)
{
	return parcel->head_size + WIRE_PADDED(parcel->tail.iov_len);
}

static struct parcel *
find_room(struct outbox *outbox, const struct answer *answer, size_t head_size)
{
	struct parcel *parcel = outbox->open;
	size_t room = answer->tail.iov_len > 0 ? head_size : MAX(head_size, SHARED_ROOM);

	if (parcel != NULL && parcel->charge.share == answer->charge.share &&
	    parcel->head_size + head_size <= parcel->head_room)
		return parcel;
	parcel = must(malloc(sizeof(*parcel) + room));
	*parcel = (struct parcel){ .charge.share = answer->charge.share, .head_room = room };
	STAILQ_INSERT_TAIL(&outbox->parcels, parcel, entry);
	return parcel;
}

/* A small hit lies anywhere in memory. It can be on its way while the next calls are served. */
static void
preload(struct iovec data)
{
	for (size_t at = 0; at < MIN(data.iov_len, PRELOAD); at += CACHE_LINE)
		__builtin_prefetch((char *)data.iov_base + at, 0, 2);
}

void
outbox_add(struct outbox *outbox, const struct answer *answer)
{
	size_t head_size = RECORD_MARK_SIZE + answer->head.iov_len;
	struct parcel *parcel = find_room(outbox, answer, head_size);
	char *head = parcel->head + parcel->head_size;

	record_mark(head, answer->head.iov_len + WIRE_PADDED(answer->tail.iov_len));
	memcpy(head + RECORD_MARK_SIZE, answer->head.iov_base, answer->head.iov_len);
	parcel->head_size += head_size;
	parcel->charge.bytes += answer->charge.bytes;
	parcel->replies++;
	outbox->count++;
	outbox->bytes += head_size + WIRE_PADDED(answer->tail.iov_len);
	outbox->open = answer->tail.iov_len == 0 ? parcel : NULL;
	if (answer->tail.iov_len == 0)
		return;
	parcel->tail = answer->tail;
	parcel->record = buffer_hold(answer->record);
	if (answer->tail.iov_len >= MIN_LOAN)
		parcel->loan = buffer_lend(answer->record, answer->tail);
	else
		preload(answer->tail);
}

static void
drop_first(struct outbox *outbox, int64_t now)
{
	struct parcel *parcel = STAILQ_FIRST(&outbox->parcels);

	STAILQ_REMOVE_HEAD(&outbox->parcels, entry);
	outbox->count -= parcel->replies;
	outbox->bytes -= size_of(parcel);
	if (outbox->open == parcel)
		outbox->open = NULL;
	budget_refund(parcel->charge, now);
	buffer_release(parcel->record);
	free(parcel);
}

/* Returns what of these bytes has not been sent. */
static struct iovec
unsent(struct batch *batch, void *data, size_t size)
{
	size_t skip = MIN(batch->skip, size);

	batch->skip -= skip;
	return (struct iovec){ size > 0 ? (char *)data + skip : NULL, size - skip };
}

static void
add_piece(struct batch *batch, void *data, size_t size)
{
	batch->pieces[batch->count] = unsent(batch, data, size);
	batch->bytes += batch->pieces[batch->count].iov_len;
	batch->count += batch->pieces[batch->count].iov_len > 0;
}

/* Takes what can be sent with one call, up to the first loan. */
static void
gather(struct outbox *outbox, struct batch *batch)
{
	static char padding[3];

	batch->count = batch->bytes = 0;
	batch->loan = (struct iovec){ 0 };
	batch->more = false;
	batch->skip = outbox->written;
	for (struct parcel *parcel = STAILQ_FIRST(&outbox->parcels);
	     parcel != NULL && batch->count + 4 <= MAX_PIECES;
	     parcel = STAILQ_NEXT(parcel, entry)) {
		char *tail = parcel->tail.iov_base;
		size_t size = parcel->tail.iov_len, done = 0;

		add_piece(batch, parcel->head, parcel->head_size);
		if (size == 0)
			continue;
		if (parcel->loan.iov_len > 0 && conduit_ready(&outbox->conduit)) {
			done = (size_t)((char *)parcel->loan.iov_base - tail);
			add_piece(batch, tail, done);
			batch->loan = unsent(batch, parcel->loan.iov_base, parcel->loan.iov_len);
			done += parcel->loan.iov_len;
			batch->more = done < size;
			if (batch->loan.iov_len > 0)
				return;
		}
		add_piece(batch, tail + done, size - done);
		add_piece(batch, padding, WIRE_PADDED(size) - size);
	}
}

static void
advance(struct outbox *outbox, size_t sent, int64_t now)
{
	struct parcel *parcel;

	outbox->written += sent;
	while ((parcel = STAILQ_FIRST(&outbox->parcels)) != NULL &&
	       outbox->written >= size_of(parcel)) {
		outbox->written -= size_of(parcel);
		drop_first(outbox, now);
	}
}

enum outbox_state
outbox_flush(struct outbox *outbox, int fd, bool *progress, int64_t now)
{
	struct batch batch;

	while (outbox->count > 0) {
		struct msghdr message = { .msg_iov = batch.pieces };
		ssize_t sent;

		gather(outbox, &batch);
		message.msg_iovlen = batch.count;
		if (batch.count > 0)
			sent = sendmsg(fd, &message,
				       MSG_NOSIGNAL | (batch.loan.iov_len > 0 ? MSG_MORE : 0));
		else
			sent = conduit_send(&outbox->conduit, fd, batch.loan, batch.more);
		if (sent < 0)
			return errno == EAGAIN || errno == EINTR ? OUTBOX_BLOCKED : OUTBOX_BROKEN;
		*progress = true;
		advance(outbox, (size_t)sent, now);
		if ((size_t)sent < batch.bytes || outbox->conduit.held > 0)
			return OUTBOX_BLOCKED;
	}
	return OUTBOX_EMPTY;
}

void
outbox_clear(struct outbox *outbox, int64_t now)
{
	while (outbox->count > 0)
		drop_first(outbox, now);
	outbox->written = 0;
	conduit_close(&outbox->conduit);
}
