#include "proxy/front/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "nfs/record.h"
#include "nfs/wire.h"
#include "proxy/base/memory.h"

#define MAX_PIECES 384

struct parcel {
	STAILQ_ENTRY(parcel) entry;
	struct iovec tail;
	struct buffer *record;
	struct charge charge;
	size_t head_size; /* with the record mark */
	char head[];
};

struct batch {
	struct iovec pieces[MAX_PIECES];
	size_t count, bytes;
	size_t skip;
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

void
outbox_add(struct outbox *outbox, const struct answer *answer)
{
	size_t head_size = RECORD_MARK_SIZE + answer->head.iov_len;
	struct parcel *parcel = must(malloc(sizeof(*parcel) + head_size));

	parcel->tail = answer->tail;
	parcel->record = answer->tail.iov_len > 0 ? buffer_hold(answer->record) : NULL;
	parcel->charge = answer->charge;
	parcel->head_size = head_size;
	record_mark(parcel->head, size_of(parcel) - RECORD_MARK_SIZE);
	memcpy(parcel->head + RECORD_MARK_SIZE, answer->head.iov_base, answer->head.iov_len);
	STAILQ_INSERT_TAIL(&outbox->parcels, parcel, entry);
	outbox->count++;
}

static void
drop_first(struct outbox *outbox, int64_t now)
{
	struct parcel *parcel = STAILQ_FIRST(&outbox->parcels);

	STAILQ_REMOVE_HEAD(&outbox->parcels, entry);
	outbox->count--;
	budget_refund(parcel->charge, now);
	buffer_release(parcel->record);
	free(parcel);
}

static void
add_piece(struct batch *batch, void *data, size_t size)
{
	if (size <= batch->skip) {
		batch->skip -= size;
		return;
	}
	batch->pieces[batch->count++] =
		(struct iovec){ (char *)data + batch->skip, size - batch->skip };
	batch->bytes += size - batch->skip;
	batch->skip = 0;
}

static void
gather(struct outbox *outbox, struct batch *batch)
{
	static char padding[3];

	batch->count = batch->bytes = 0;
	batch->skip = outbox->written;
	for (struct parcel *parcel = STAILQ_FIRST(&outbox->parcels);
	     parcel != NULL && batch->count + 3 <= MAX_PIECES;
	     parcel = STAILQ_NEXT(parcel, entry)) {
		size_t tail_size = parcel->tail.iov_len;

		add_piece(batch, parcel->head, parcel->head_size);
		add_piece(batch, parcel->tail.iov_base, tail_size);
		add_piece(batch, padding, WIRE_PADDED(tail_size) - tail_size);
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
		ssize_t sent;

		gather(outbox, &batch);
		sent = sendmsg(
			fd, &(struct msghdr){ .msg_iov = batch.pieces, .msg_iovlen = batch.count },
			MSG_NOSIGNAL);
		if (sent < 0)
			return errno == EAGAIN || errno == EINTR ? OUTBOX_BLOCKED : OUTBOX_BROKEN;
		*progress = true;
		advance(outbox, (size_t)sent, now);
		if ((size_t)sent < batch.bytes)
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
}
