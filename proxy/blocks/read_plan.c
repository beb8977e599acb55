#include "proxy/blocks/read_plan.h"

#include <sys/param.h>

#include "proxy/blocks/block_evict.h"

static enum read_plan_status
find_pieces(struct locked_shard *locked, struct cache_range range, struct extent_cursor *cursors,
	    struct read_plan *plan)
{
	if (locked->file != NULL && !file_has_version(locked->file, range.version))
		return PLAN_OTHER_VERSION;
	for (uint64_t offset = range.offset; offset < range_end(range);) {
		struct extent_cursor *cursor = &cursors[plan->count];
		struct read_piece *piece = &plan->pieces[plan->count];

		if (plan->count == PLAN_MAX_PIECES || !index_seek(locked, offset, cursor) ||
		    cursor_range(*cursor).offset > offset ||
		    (cursor->extent->copy == NULL && !extent_is_on_disk(cursor->extent)))
			return PLAN_MISSING;
		if (extent_is_loading(cursor->extent)) {
			cursor->extent->copy->has_waiters = true;
			plan->fill_id = cursor->extent->copy->fill_id;
			plan->loading_from_disk = cursor->extent->segment != NULL;
			return PLAN_LOADING;
		}
		*piece = (struct read_piece){ .offset = offset,
					      .location.range = cursor_range(*cursor) };
		offset = MIN(range_end(piece->location.range), range_end(range));
		piece->size = (uint32_t)(offset - piece->offset);
		plan->count++;
	}
	return PLAN_FOUND;
}

/*
 * Marks an extent as used, and fills in its piece. Fields that other threads read are written only
 * if they change, to keep their cache lines shared.
 */
static void
take_piece(struct locked_shard *locked, struct extent_cursor cursor, struct read_piece *piece,
	   msec32_t now, struct read_plan *plan)
{
	struct extent *extent = cursor.extent;
	struct mem_copy *copy = extent->copy;
	bool expired;

	if (extent->used_at != now)
		extent->used_at = now;
	if (extent->written)
		index_set_written(locked, cursor, false, now);
	if (copy == NULL) {
		piece->location = cursor_location(cursor);
		plan->on_disk = true;
		return;
	}
	piece->buffer = buffer_hold(copy->buffer);
	if (copy->resident && !copy->buffer->immutable)
		copy->buffer->immutable = true;
	piece->data = copy->data + (piece->offset - copy->offset);
	plan->needs_record |=
		copy->resident && !copy->writing && !copy->skips_disk && extent->segment == NULL;
	if (!copy->unread)
		return;
	/* After UNREAD_TTL, a resident copy is ordinary data even if its end was not read. */
	expired = copy->resident && msec32_since(copy->since, now) > UNREAD_TTL;
	plan->unread |= !expired;
	plan->from_nas |= !expired && copy->from_nas;
	if (expired || piece->offset + piece->size == copy->offset + extent->size) {
		index_begin_update(locked, extent);
		copy->unread = false;
		index_end_update(locked, cursor, now);
	}
}

void
read_plan_make(struct block_index *index, struct cache_range range, const struct file_label *label,
	       msec32_t now, struct read_plan *plan)
{
	struct locked_shard locked = index_lock_file(index, range.file);
	struct extent_cursor cursors[PLAN_MAX_PIECES];

	plan->count = 0;
	plan->on_disk = plan->unread = plan->from_nas = plan->needs_record = false;
	plan->status = find_pieces(&locked, range, cursors, plan);
	if (plan->status != PLAN_FOUND || label == NULL)
		plan->count = 0;
	if (plan->count > 0)
		index_set_label(&locked, label);
	for (unsigned i = 0; i < plan->count; i++)
		take_piece(&locked, cursors[i], &plan->pieces[i], now, plan);
	index_unlock_file(&locked);
}

void
read_plan_clear(struct read_plan *plan)
{
	while (plan->count > 0)
		buffer_release(plan->pieces[--plan->count].buffer);
}
