#include "proxy/blocks/plan.h"

#include <sys/param.h>

#include "proxy/blocks/evict.h"

static enum finding
examine(struct extent *extent, struct plan *plan)
{
	struct copy *copy = extent->copy;

	if (copy == NULL)
		return extent_is_on_disk(extent) ? FOUND : FOUND_MISSING;
	if (copy->buffer == NULL) {
		copy->awaited = true;
		plan->ticket = copy->ticket;
		plan->from_disk = extent->segment != NULL;
		return FOUND_LOADING;
	}
	return FOUND;
}

static enum finding
survey(struct stop *stop, struct range range, struct cursor *cursors, struct plan *plan)
{
	if (stop->file != NULL && stop->file->version != range.version)
		return FOUND_OTHER_VERSION;
	for (uint64_t offset = range.offset; offset < range_end(range);) {
		struct cursor *cursor = &cursors[plan->count];
		struct piece *piece = &plan->pieces[plan->count];
		enum finding finding;

		if (plan->count == PLAN_MAX_PIECES || !stop_seek(stop, offset, cursor) ||
		    cursor_range(*cursor).offset > offset)
			return FOUND_MISSING;
		*piece =
			(struct piece){ .offset = offset, .location.range = cursor_range(*cursor) };
		offset = MIN(range_end(piece->location.range), range_end(range));
		piece->size = (uint32_t)(offset - piece->offset);
		if ((finding = examine(cursor->extent, plan)) != FOUND)
			return finding;
		plan->count++;
	}
	return FOUND;
}

static void
take(struct stop *stop, struct cursor cursor, struct piece *piece, moment now, struct plan *plan)
{
	struct extent *extent = cursor.extent;
	struct copy *copy = extent->copy;
	bool lapsed;

	if (extent->used_at != now)
		extent->used_at = now;
	if (copy == NULL) {
		piece->location = cursor_location(cursor);
		plan->on_disk = true;
		return;
	}
	piece->buffer = buffer_hold(copy->buffer);
	if (copy->resident && !copy->buffer->immutable)
		copy->buffer->immutable = true;
	piece->data = copy->data + (piece->offset - copy->offset);
	plan->diskless |= copy->resident && !copy->writing && extent->segment == NULL;
	if (!copy->unread)
		return;
	/* A resident whose reader stopped short of its end is by now cached like any other. */
	lapsed = copy->resident && moment_since(copy->since, now) > UNREAD_LIFE;
	plan->read_ahead |= !lapsed;
	plan->fetched |= !lapsed && copy->fetched;
	if (lapsed || piece->offset + piece->size == copy->offset + extent->size) {
		extent_open(stop, extent);
		copy->unread = false;
		extent_close(stop, cursor, now);
	}
}

void
plan_make(struct index *index, struct range range, const struct label *label, moment now,
	  struct plan *plan)
{
	struct stop stop = index_enter(index, range.file);
	struct cursor cursors[PLAN_MAX_PIECES];

	plan->count = 0;
	plan->on_disk = plan->read_ahead = plan->fetched = plan->diskless = false;
	plan->finding = survey(&stop, range, cursors, plan);
	if (plan->finding != FOUND || label == NULL)
		plan->count = 0;
	if (plan->count > 0)
		stop_relabel(&stop, label);
	for (unsigned i = 0; i < plan->count; i++)
		take(&stop, cursors[i], &plan->pieces[i], now, plan);
	index_leave(&stop);
}

void
plan_clear(struct plan *plan)
{
	while (plan->count > 0)
		buffer_release(plan->pieces[--plan->count].buffer);
}
