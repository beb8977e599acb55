#include "proxy/blocks/lot.h"

#include <sys/param.h>

#include "proxy/blocks/evict.h"
#include "proxy/blocks/plan.h"

/* What a reply or a read from a disk has in its buffer besides the data, at most. */
#define BUFFER_SLACK (4 * SEGMENT_PAGE + SEGMENT_CHUNK)

static bool
is_worthless(const struct extent *extent, const struct wish *wish)
{
	if (extent->copy == NULL)
		return !extent_is_on_disk(extent) &&
		       (wish->errand == FOR_KEEPS || extent->segment->shelf->forsaken);
	return wish->errand == FOR_KEEPS && !extent_is_loading(extent) && !extent_is_kept(extent);
}

/* What an extent that is in the way means for the wish. STAKE_NEEDLESS is to look past it. */
static enum staking
meet(struct cursor cursor, const struct wish *wish, moment now, struct lot *lot)
{
	struct extent *extent = cursor.extent;

	lot->range = cursor_range(cursor);
	if (wish->errand == FOR_STREAM && extent->copy == NULL && extent_is_on_disk(extent)) {
		lot->location = cursor_location(cursor);
		return STAKED;
	}
	if (wish->errand != FOR_KEEPS)
		return STAKE_NEEDLESS;
	extent->used_at = now;
	if (extent->segment != NULL)
		return STAKE_NEEDLESS;
	if (extent_is_loading(extent)) {
		lot->ticket = extent->copy->ticket;
		return STAKE_LOADING;
	}
	return wish->on_disk && !extent->copy->writing ? STAKE_DISKLESS : STAKE_NEEDLESS;
}

/* A hole goes on over small extents, which the one fetch then replaces. */
static uint64_t
end_of_hole(const struct stop *stop, uint64_t offset, const struct wish *wish)
{
	uint64_t end = range_end(wish->range), solid_from = end, last_end = offset;
	struct cursor cursor;

	while (last_end < end && stop_seek(stop, last_end, &cursor)) {
		struct range next = cursor_range(cursor);

		if (next.offset >= end)
			break;
		if (next.offset > last_end || solid_from == end)
			solid_from = next.offset;
		if (is_worthless(cursor.extent, wish))
			solid_from = end;
		else if (extent_is_loading(cursor.extent) || range_end(next) > end ||
			 next.size >= wish->range.size / 4)
			return solid_from;
		last_end = range_end(next);
	}
	return end;
}

static enum staking
find_hole(struct stop *stop, const struct wish *wish, moment now, struct lot *lot)
{
	uint64_t offset = wish->range.offset, end = range_end(wish->range);
	struct cursor cursor;

	while (offset < end && stop_seek(stop, offset, &cursor) &&
	       cursor_range(cursor).offset <= offset && !is_worthless(cursor.extent, wish)) {
		enum staking staking = meet(cursor, wish, now, lot);

		if (staking != STAKE_NEEDLESS)
			return staking;
		offset = range_end(lot->range);
	}
	if (offset >= end)
		return STAKE_NEEDLESS;
	lot->range = range_in_block(wish->range, offset, end_of_hole(stop, offset, wish));
	return STAKED;
}

/* Whether the range is in so many pieces that a READ over two such blocks would miss. */
static bool
is_shattered(const struct stop *stop, const struct wish *wish)
{
	uint64_t offset = wish->range.offset, end = range_end(wish->range);
	struct cursor cursor;
	unsigned pieces = 0;

	for (;
	     offset < end && stop_seek(stop, offset, &cursor) && cursor_range(cursor).offset < end;
	     pieces++) {
		if (extent_is_loading(cursor.extent))
			return false;
		offset = range_end(cursor_range(cursor));
	}
	return wish->errand == FOR_CLIENT && pieces > PLAN_MAX_PIECES / 2;
}

static void
clear_ground(struct stop *stop, struct range range)
{
	struct cursor cursor;

	while (stop_seek(stop, range.offset, &cursor) &&
	       cursor_range(cursor).offset < range_end(range))
		stop_remove(stop, cursor);
}

static bool
occupy(struct stop *stop, const struct lot *lot, moment now)
{
	struct cursor cursor;

	if (lot->location.shelf == NULL)
		clear_ground(stop, lot->range);
	if (!stop_find(stop, lot->range, &cursor) && !stop_insert(stop, lot->range, now, &cursor))
		return false;
	extent_add_copy(stop, cursor, (struct copy){ .ticket = lot->ticket }, now);
	return true;
}

static enum staking
stake_record(struct stop *stop, const struct wish *wish, moment now, struct lot *lot)
{
	struct cursor cursor;

	if (!stop_find(stop, wish->range, &cursor) || cursor.extent->copy != NULL ||
	    !extent_has_record(cursor.extent, wish->record))
		return STAKE_NEEDLESS;
	lot->range = wish->range;
	lot->location = *wish->record;
	return occupy(stop, lot, now) ? STAKED : STAKE_NO_ROOM;
}

static enum staking
stake(struct stop *stop, const struct wish *wish, moment now, struct lot *lot)
{
	enum staking staking;
	uint32_t room;

	*lot = (struct lot){ .label = wish->label, .ticket = wish->ticket };
	if (wish->errand == FOR_MEMORY)
		return stake_record(stop, wish, now, lot);
	if (wish->sent_at != 0 && wish->sent_at <= stop->shard->forgot_at)
		return STAKE_NO_ROOM;
	stop_adopt(stop, wish->range.version, &wish->label);
	stop_mark(stop, stop->file->datasets | wish->datasets);
	if (wish->ticket != 0 && is_shattered(stop, wish))
		clear_ground(stop, wish->range);
	if ((staking = find_hole(stop, wish, now, lot)) != STAKED)
		return staking;
	room = wish->errand != FOR_CLIENT ? lot->range.size + INDEX_COPY_COST + BUFFER_SLACK : 0;
	if (wish->ticket == 0 || !mem_budget_charge_background(stop->index->budget, room))
		return STAKE_NO_ROOM;
	lot->borrowed = room;
	if (occupy(stop, lot, now))
		return STAKED;
	mem_budget_uncharge_background(stop->index->budget, room);
	return STAKE_NO_ROOM;
}

enum staking
lot_stake(struct index *index, const struct wish *wish, moment now, struct lot *lot)
{
	struct stop stop;
	enum staking staking;

	if ((wish->errand == FOR_STREAM || wish->errand == FOR_KEEPS) && wish->ticket != 0)
		evict_guests_for(index, wish->range.size + INDEX_COPY_COST + BUFFER_SLACK);
	stop = index_enter(index, wish->range.file);
	staking = stake(&stop, wish, now, lot);
	index_leave(&stop);
	return staking;
}

static bool
find_lot(const struct stop *stop, const struct lot *lot, struct cursor *cursor)
{
	return stop_find(stop, lot->range, cursor) && extent_is_loading(cursor->extent) &&
	       cursor->extent->copy->ticket == lot->ticket;
}

/* Has a guest's loan be what it costs. Returns false if there is no room for it. */
static bool
settle_loan(struct index *index, struct lot *lot, uint32_t cost)
{
	if (cost > lot->borrowed &&
	    !mem_budget_charge_background(index->budget, cost - lot->borrowed))
		return false;
	lot->borrowed -= MIN(cost, lot->borrowed);
	return true;
}

static bool
move_in(struct index *index, struct lot *lot, struct extent *extent, const struct harvest *harvest)
{
	struct copy *copy = extent->copy;

	if (!harvest->resident && ((!harvest->writing && !harvest->unread && !copy->awaited) ||
				   !settle_loan(index, lot, harvest_cost(harvest))))
		return false;
	extent->size = harvest->size;
	copy->buffer = buffer_hold(harvest->buffer);
	copy->data = harvest->data;
	copy->cost = harvest_cost(harvest);
	copy->resident = harvest->resident;
	copy->writing = harvest->writing;
	copy->unread = harvest->unread;
	copy->fetched = lot->location.shelf == NULL;
	return true;
}

bool
lot_fill(struct index *index, struct lot *lot, const struct harvest *harvest, moment now)
{
	struct stop stop = index_enter(index, lot->range.file);
	struct cursor cursor;
	bool filled = false;

	if (find_lot(&stop, lot, &cursor)) {
		extent_open(&stop, cursor.extent);
		filled = harvest != NULL && move_in(index, lot, cursor.extent, harvest);
		if (filled)
			cursor.extent->used_at = now;
		else
			extent_drop_copy(&stop, cursor.extent);
		extent_close(&stop, cursor, now);
	}
	index_leave(&stop);
	if (!filled && harvest != NULL && harvest->resident)
		index->resident -= harvest_cost(harvest);
	mem_budget_uncharge_background(index->budget, lot->borrowed);
	lot->borrowed = 0;
	return filled;
}

void
lot_abandon(struct index *index, struct lot *lot)
{
	lot_fill(index, lot, NULL, 0);
}
