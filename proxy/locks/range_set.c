#include "proxy/locks/range_set.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

bool
lock_range_init(struct lock_range *range, uint64_t offset, uint64_t length, enum lock_mode mode)
{
	*range = (struct lock_range){ offset, length == 0 ? RANGE_END : offset + (length - 1),
				      mode };
	return offset <= RANGE_END && (length == 0 || length - 1 <= RANGE_END - offset);
}

uint64_t
lock_range_length(struct lock_range range)
{
	return range.last == RANGE_END ? 0 : range.last - range.first + 1;
}

bool
lock_range_equal(struct lock_range a, struct lock_range b)
{
	return a.first == b.first && a.last == b.last && a.mode == b.mode;
}

static bool
overlap(struct lock_range a, struct lock_range b)
{
	return a.first <= b.last && b.first <= a.last;
}

static void
append_range(struct range_set *set, struct lock_range range)
{
	struct lock_range *last = set->count > 0 ? &set->ranges[set->count - 1] : NULL;

	if (range.mode == RANGE_UNLOCKED)
		return;
	if (last != NULL && last->mode == range.mode && last->last + 1 == range.first)
		last->last = range.last;
	else
		set->ranges[set->count++] = range;
}

void
range_set_add(struct range_set *set, struct lock_range range)
{
	struct range_set next = { must(calloc(set->count + 2, sizeof(range))), 0 };

	for (size_t i = 0; i < set->count && set->ranges[i].first < range.first; i++) {
		struct lock_range before = set->ranges[i];

		if (before.last >= range.first)
			before.last = range.first - 1;
		append_range(&next, before);
	}
	append_range(&next, range);
	for (size_t i = 0; i < set->count; i++) {
		struct lock_range after = set->ranges[i];

		if (after.last <= range.last)
			continue;
		if (after.first <= range.last)
			after.first = range.last + 1;
		append_range(&next, after);
	}
	free(set->ranges);
	*set = next;
}

void
range_set_remove(struct range_set *set, struct lock_range range)
{
	range.mode = RANGE_UNLOCKED;
	range_set_add(set, range);
}

void
range_set_clear(struct range_set *set)
{
	free(set->ranges);
	*set = (struct range_set){ 0 };
}

bool
range_set_overlaps(const struct range_set *set, struct lock_range range)
{
	range.mode = RANGE_EXCLUSIVE;
	return range_set_conflicts(set, range);
}

bool
range_set_conflicts(const struct range_set *set, struct lock_range range)
{
	for (size_t i = 0; i < set->count; i++)
		if (overlap(set->ranges[i], range) &&
		    (range.mode == RANGE_EXCLUSIVE || set->ranges[i].mode == RANGE_EXCLUSIVE))
			return true;
	return false;
}

/* Adjacent ranges of one mode are merged, so a single range must cover `range`. */
bool
range_set_covers(const struct range_set *set, struct lock_range range)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->ranges[i].mode == range.mode && set->ranges[i].first <= range.first &&
		    set->ranges[i].last >= range.last)
			return true;
	return false;
}
