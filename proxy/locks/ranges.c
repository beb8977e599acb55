#include "proxy/locks/ranges.h"

#include <stdlib.h>

#include "proxy/base/memory.h"

bool
range_set(struct range *range, uint64_t offset, uint64_t length, enum lock_mode mode)
{
	*range = (struct range){ offset, length == 0 ? RANGE_END : offset + (length - 1), mode };
	return offset <= RANGE_END && (length == 0 || length - 1 <= RANGE_END - offset);
}

uint64_t
range_length(struct range range)
{
	return range.last == RANGE_END ? 0 : range.last - range.first + 1;
}

bool
range_equal(struct range a, struct range b)
{
	return a.first == b.first && a.last == b.last && a.mode == b.mode;
}

static bool
overlap(struct range a, struct range b)
{
	return a.first <= b.last && b.first <= a.last;
}

static void
append(struct ranges *ranges, struct range range)
{
	struct range *last = ranges->count > 0 ? &ranges->each[ranges->count - 1] : NULL;

	if (range.mode == MODE_NONE)
		return;
	if (last != NULL && last->mode == range.mode && last->last + 1 == range.first)
		last->last = range.last;
	else
		ranges->each[ranges->count++] = range;
}

void
ranges_put(struct ranges *ranges, struct range range)
{
	struct ranges next = { must(calloc(ranges->count + 2, sizeof(range))), 0 };

	for (size_t i = 0; i < ranges->count && ranges->each[i].first < range.first; i++) {
		struct range before = ranges->each[i];

		if (before.last >= range.first)
			before.last = range.first - 1;
		append(&next, before);
	}
	append(&next, range);
	for (size_t i = 0; i < ranges->count; i++) {
		struct range after = ranges->each[i];

		if (after.last <= range.last)
			continue;
		if (after.first <= range.last)
			after.first = range.last + 1;
		append(&next, after);
	}
	free(ranges->each);
	*ranges = next;
}

void
ranges_cut(struct ranges *ranges, struct range range)
{
	range.mode = MODE_NONE;
	ranges_put(ranges, range);
}

void
ranges_clear(struct ranges *ranges)
{
	free(ranges->each);
	*ranges = (struct ranges){ 0 };
}

bool
ranges_overlap(const struct ranges *ranges, struct range range)
{
	range.mode = MODE_EXCLUSIVE;
	return ranges_conflict(ranges, range);
}

bool
ranges_conflict(const struct ranges *ranges, struct range range)
{
	for (size_t i = 0; i < ranges->count; i++)
		if (overlap(ranges->each[i], range) &&
		    (range.mode == MODE_EXCLUSIVE || ranges->each[i].mode == MODE_EXCLUSIVE))
			return true;
	return false;
}

/* Neighbours of one mode have been merged, so a single range must do it. */
bool
ranges_cover(const struct ranges *ranges, struct range range)
{
	for (size_t i = 0; i < ranges->count; i++)
		if (ranges->each[i].mode == range.mode && ranges->each[i].first <= range.first &&
		    ranges->each[i].last >= range.last)
			return true;
	return false;
}
