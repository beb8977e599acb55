#include "proxy/invalidation/inval_event.h"

#include <string.h>

#include "nfs/byteorder.h"

#define FORMAT_PLAIN 1
#define FORMAT_LEASED 2
#define U64_SIZE 8
#define HEAD_SIZE (1 + U64_SIZE)
#define MAX_EVENT_SIZE (2 + NFS3_FHSIZE + U64_SIZE + 1 + U64_SIZE)

#define FLAG_FILE 1U
#define FLAG_RECALL 2U

/* No ctime of NFSv3 reaches this, and sums of smaller times do not overflow. */
#define MAX_TIME (UINT64_C(3) << 61)

struct inval_event
inval_event_make(enum inval_kind kind, const nfs_fh3 *object)
{
	struct inval_event event = { .kind = kind };

	handle_set(&event.object, object);
	return event;
}

bool
inval_event_equal(const struct inval_event *a, const struct inval_event *b)
{
	nfs_fh3 object = handle_view(&b->object);

	return a->kind == b->kind && a->new_dir_hash == b->new_dir_hash &&
	       a->is_recall == b->is_recall && a->created_at == b->created_at &&
	       handle_matches(&a->object, &object);
}

uint64_t
inval_event_hash(const struct inval_event *event)
{
	nfs_fh3 object = handle_view(&event->object);

	return handle_hash(&object) + event->kind + event->new_dir_hash;
}

/* The NAS may have made the changes in either order, so the earlier ctime is the safe one. */
void
inval_event_merge(struct inval_event *event, const struct inval_event *other)
{
	if (event->ctime == 0 || (other->ctime != 0 && other->ctime < event->ctime))
		event->ctime = other->ctime;
	event->is_file |= other->is_file;
	event->may_withhold &= other->may_withhold;
	event->changed = ctime_range_join(event->changed, other->changed);
}

void
inval_batch_init(struct inval_batch *batch, uint64_t sender)
{
	batch->bytes[0] = FORMAT_PLAIN;
	put_be64(batch->bytes + 1, sender);
	batch->size = HEAD_SIZE;
	batch->count = 0;
}

void
inval_batch_init_leased(struct inval_batch *batch, uint64_t sender)
{
	inval_batch_init(batch, sender);
	batch->bytes[0] = FORMAT_LEASED;
	batch->size += U64_SIZE + U64_SIZE;
	inval_batch_set_lease(batch, (struct ctime_range){ 0 });
}

bool
inval_batch_is_leased(const struct inval_batch *batch)
{
	return batch->bytes[0] == FORMAT_LEASED;
}

void
inval_batch_set_lease(struct inval_batch *batch, struct ctime_range lease)
{
	put_be64(put_be64(batch->bytes + HEAD_SIZE, (uint64_t)lease.first), (uint64_t)lease.end);
}

bool
inval_batch_has_room(const struct inval_batch *batch)
{
	return sizeof(batch->bytes) - batch->size >= MAX_EVENT_SIZE;
}

bool
inval_batch_add(struct inval_batch *batch, const struct inval_event *event)
{
	size_t size = 2U + event->object.size + (event->kind == INVAL_MOVED ? U64_SIZE : 0) +
		      (inval_batch_is_leased(batch) ? 1 + U64_SIZE : 0);
	unsigned char *at = batch->bytes + batch->size;

	if (size > sizeof(batch->bytes) - batch->size)
		return false;
	*at++ = (unsigned char)event->kind;
	*at++ = event->object.size;
	at = mempcpy(at, event->object.data, event->object.size);
	if (event->kind == INVAL_MOVED)
		at = put_be64(at, event->new_dir_hash);
	if (inval_batch_is_leased(batch)) {
		*at++ = (event->is_file ? FLAG_FILE : 0) | (event->is_recall ? FLAG_RECALL : 0);
		put_be64(at, (uint64_t)event->ctime);
	}
	batch->size += size;
	batch->count++;
	return true;
}

static void
get_bytes(struct inval_batch_reader *reader, void *data, size_t size)
{
	reader->failed |= size > (size_t)(reader->end - reader->next);
	if (reader->failed)
		return;
	memcpy(data, reader->next, size);
	reader->next += size;
}

static uint64_t
get_u64(struct inval_batch_reader *reader)
{
	char bytes[U64_SIZE] = { 0 };

	get_bytes(reader, bytes, U64_SIZE);
	return get_be64(bytes);
}

static int64_t
get_time(struct inval_batch_reader *reader)
{
	uint64_t time = get_u64(reader);

	reader->failed |= time > MAX_TIME;
	return reader->failed ? 0 : (int64_t)time;
}

struct inval_batch_reader
inval_batch_open(const void *bytes, size_t size)
{
	struct inval_batch_reader reader = { .next = bytes,
					     .end = (const unsigned char *)bytes + size };

	get_bytes(&reader, &reader.format, 1);
	reader.failed |= reader.format != FORMAT_PLAIN && reader.format != FORMAT_LEASED;
	reader.sender = get_u64(&reader);
	if (reader.format == FORMAT_LEASED) {
		reader.lease.first = get_time(&reader);
		reader.lease.end = get_time(&reader);
	}
	return reader;
}

bool
inval_batch_next(struct inval_batch_reader *reader, struct inval_event *event)
{
	unsigned char kind = 0, size = 0, flags = 0;

	if (reader->next == reader->end)
		return false;
	get_bytes(reader, &kind, 1);
	get_bytes(reader, &size, 1);
	reader->failed |= kind < INVAL_CHECK || kind > INVAL_ALL || size > NFS3_FHSIZE;
	*event = (struct inval_event){ .kind = (enum inval_kind)kind, .object.size = size };
	get_bytes(reader, event->object.data, size);
	if (kind == INVAL_MOVED)
		event->new_dir_hash = get_u64(reader);
	if (reader->format == FORMAT_LEASED) {
		get_bytes(reader, &flags, 1);
		reader->failed |= flags > (FLAG_FILE | FLAG_RECALL);
		event->is_file = (flags & FLAG_FILE) != 0;
		event->is_recall = (flags & FLAG_RECALL) != 0;
		event->ctime = get_time(reader);
	}
	return !reader->failed;
}
