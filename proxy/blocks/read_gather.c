#include "proxy/blocks/read_gather.h"

#include <string.h>

#include "proxy/lib/memory.h"

static void
release(struct read_gather *gather)
{
	if (--gather->pending > 0)
		return;
	if (gather->failed) {
		buffer_release(gather->buffer);
		gather->buffer = NULL;
	}
	gather->done(gather);
}

static void
on_piece(void *context, uint64_t offset, uint32_t size, struct buffer *buffer, char *data)
{
	struct read_gather *gather = context;

	if (buffer == NULL) {
		gather->failed = true;
	} else if (gather->buffer == NULL) {
		gather->buffer = buffer_hold(buffer);
		gather->data = data;
	} else {
		memcpy(gather->data + (offset - gather->offset), data, size);
	}
	release(gather);
}

void
read_gather_start(struct read_gather *gather, struct disk_read_tracker *io, struct read_plan *plan,
		  struct cache_range range, void (*done)(struct read_gather *gather))
{
	*gather = (struct read_gather){ .offset = range.offset,
					.pending = plan->count + 1,
					.done = done };
	if (plan->count > 1) {
		gather->buffer = must(buffer_new(range.size));
		gather->data = gather->buffer->data;
	}
	for (const struct read_piece *piece = plan->pieces; piece < plan->pieces + plan->count;
	     piece++)
		if (piece->buffer != NULL || !disk_read_start(io, &piece->location, piece->offset,
							      piece->size, on_piece, gather))
			on_piece(gather, piece->offset, piece->size, piece->buffer, piece->data);
	read_plan_clear(plan);
	release(gather);
}
