#include "proxy/invalidation/inval_event.h"

#include <string.h>

#include "nfs/byteorder.h"

#define FORMAT 1
#define U64_SIZE 8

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
	       handle_matches(&a->object, &object);
}

uint64_t
inval_event_hash(const struct inval_event *event)
{
	nfs_fh3 object = handle_view(&event->object);

	return handle_hash(&object) + event->kind + event->new_dir_hash;
}

void
inval_batch_init(struct inval_batch *batch, uint64_t sender)
{
	batch->bytes[0] = FORMAT;
	put_be64(batch->bytes + 1, sender);
	batch->size = 1 + U64_SIZE;
	batch->count = 0;
}

bool
inval_batch_add(struct inval_batch *batch, const struct inval_event *event)
{
	size_t size = 2U + event->object.size + (event->kind == INVAL_MOVED ? U64_SIZE : 0);
	unsigned char *at = batch->bytes + batch->size;

	if (size > sizeof(batch->bytes) - batch->size)
		return false;
	*at++ = (unsigned char)event->kind;
	*at++ = event->object.size;
	at = mempcpy(at, event->object.data, event->object.size);
	if (event->kind == INVAL_MOVED)
		put_be64(at, event->new_dir_hash);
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

struct inval_batch_reader
inval_batch_open(const void *bytes, size_t size)
{
	struct inval_batch_reader reader = { .next = bytes,
					     .end = (const unsigned char *)bytes + size };
	unsigned char format = 0;

	get_bytes(&reader, &format, 1);
	reader.failed |= format != FORMAT;
	reader.sender = get_u64(&reader);
	return reader;
}

bool
inval_batch_next(struct inval_batch_reader *reader, struct inval_event *event)
{
	unsigned char kind = 0, size = 0;

	if (reader->next == reader->end)
		return false;
	get_bytes(reader, &kind, 1);
	get_bytes(reader, &size, 1);
	reader->failed |= kind < INVAL_CHECK || kind > INVAL_ALL || size > NFS3_FHSIZE;
	*event = (struct inval_event){ .kind = (enum inval_kind)kind, .object.size = size };
	get_bytes(reader, event->object.data, size);
	if (kind == INVAL_MOVED)
		event->new_dir_hash = get_u64(reader);
	return !reader->failed;
}
