/* A range of ctimes, in nanoseconds of the NAS's clock. These are pure functions. */
#ifndef PROXY_INVALIDATION_CTIME_RANGE_H
#define PROXY_INVALIDATION_CTIME_RANGE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

/* The range includes `first` and excludes `end`. A zeroed range is empty. */
struct ctime_range {
	int64_t first, end;
};

static inline struct ctime_range
ctime_range_of(int64_t ctime)
{
	return (struct ctime_range){ ctime, ctime + 1 };
}

static inline bool
ctime_range_is_empty(struct ctime_range range)
{
	return range.first >= range.end;
}

static inline bool
ctime_range_has(struct ctime_range range, int64_t ctime)
{
	return range.first <= ctime && ctime < range.end;
}

static inline bool
ctime_range_includes(struct ctime_range range, struct ctime_range part)
{
	return ctime_range_is_empty(part) || (range.first <= part.first && part.end <= range.end);
}

static inline bool
ctime_ranges_overlap(struct ctime_range a, struct ctime_range b)
{
	return MAX(a.first, b.first) < MIN(a.end, b.end);
}

/* Returns the smallest range that includes both. */
static inline struct ctime_range
ctime_range_join(struct ctime_range a, struct ctime_range b)
{
	if (ctime_range_is_empty(a) || ctime_range_is_empty(b))
		return ctime_range_is_empty(a) ? b : a;
	return (struct ctime_range){ MIN(a.first, b.first), MAX(a.end, b.end) };
}

#endif
