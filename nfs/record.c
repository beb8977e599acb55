#include "nfs/record.h"

#include <string.h>
#include <sys/param.h>

#include "nfs/byteorder.h"

#define LAST_FRAGMENT 0x80000000U

static size_t
consume(struct iovec *input, void *to, size_t max)
{
	size_t size = MIN(input->iov_len, max);

	if (size > 0) {
		memcpy(to, input->iov_base, size);
		input->iov_base = (char *)input->iov_base + size;
		input->iov_len -= size;
	}
	return size;
}

static bool
read_mark(struct record_reader *reader, struct iovec *input)
{
	uint32_t mark;

	if (reader->mark_size == RECORD_MARK_SIZE)
		return true;
	reader->mark_size += (unsigned)consume(input, reader->mark + reader->mark_size,
					       RECORD_MARK_SIZE - reader->mark_size);
	if (reader->mark_size < RECORD_MARK_SIZE)
		return false;
	mark = get_be32(reader->mark);
	reader->last = (mark & LAST_FRAGMENT) != 0;
	reader->wanted = reader->filled + (mark & ~LAST_FRAGMENT);
	return true;
}

static bool
has_capacity(const struct record_reader *reader)
{
	return reader->record != NULL && reader->record->size >= reader->wanted;
}

static bool
grow_record(struct record_reader *reader, size_t limit)
{
	/* Doubling the size keeps the cost linear for a record of many small fragments. */
	size_t size = reader->last ? reader->wanted : MIN(2 * reader->wanted, limit);
	struct buffer *record = buffer_resize(reader->record, size);

	if (record == NULL)
		return false;
	reader->record = record;
	return true;
}

enum record_status
record_feed(struct record_reader *reader, struct iovec *input, size_t limit)
{
	while (read_mark(reader, input)) {
		if (reader->wanted > limit)
			return RECORD_TOO_LARGE;
		if (!has_capacity(reader) && !grow_record(reader, limit))
			return RECORD_NO_MEMORY;
		reader->filled += consume(input, reader->record->data + reader->filled,
					  reader->wanted - reader->filled);
		if (reader->filled < reader->wanted)
			break;
		if (reader->last)
			return RECORD_COMPLETE;
		reader->mark_size = 0;
	}
	return RECORD_PARTIAL;
}

struct buffer *
record_take(struct record_reader *reader)
{
	struct buffer *record = reader->record;

	record->size = (uint32_t)reader->filled;
	*reader = (struct record_reader){ 0 };
	return record;
}

struct iovec
record_gap(const struct record_reader *reader)
{
	if (!has_capacity(reader))
		return (struct iovec){ NULL, 0 };
	return (struct iovec){ reader->record->data + reader->filled,
			       reader->wanted - reader->filled };
}

size_t
record_fill(struct record_reader *reader, size_t size)
{
	size_t in_gap = MIN(size, record_gap(reader).iov_len);

	reader->filled += in_gap;
	return size - in_gap;
}

void
record_reader_clear(struct record_reader *reader)
{
	buffer_release(reader->record);
	*reader = (struct record_reader){ 0 };
}

void
record_mark(char mark[RECORD_MARK_SIZE], size_t size)
{
	put_be32(mark, LAST_FRAGMENT | (uint32_t)size);
}
