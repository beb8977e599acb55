#include "proxy/lib/histogram.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* The upper bounds range from a memory hit to a call that waited for a failover. */
static const int64_t bounds[HISTOGRAM_BOUNDS] = {
	/* clang-format off */
	2500, 5 * MICROSECOND, 10 * MICROSECOND,
	25 * MICROSECOND, 50 * MICROSECOND, 100 * MICROSECOND,
	250 * MICROSECOND, 500 * MICROSECOND, MILLISECOND,
	2500 * MICROSECOND, 5 * MILLISECOND, 10 * MILLISECOND,
	25 * MILLISECOND, 50 * MILLISECOND, 100 * MILLISECOND,
	250 * MILLISECOND, 500 * MILLISECOND, SECOND,
	2500 * MILLISECOND, 5 * SECOND, 10 * SECOND,
	30 * SECOND,
	/* clang-format on */
};

static void
add_seconds(struct histogram *histogram, double seconds)
{
	seconds += atomic_load_explicit(&histogram->seconds, memory_order_relaxed);
	atomic_store_explicit(&histogram->seconds, seconds, memory_order_relaxed);
}

void
histogram_record(struct histogram *histogram, int64_t duration)
{
	unsigned i = 0;

	/* The fast calls, whose overhead matters, leave this linear search first. */
	while (i < HISTOGRAM_BOUNDS && duration > bounds[i])
		i++;
	counter_add(&histogram->buckets[i], 1);
	add_seconds(histogram, clock_seconds(duration));
}

void
histogram_merge(struct histogram *total, const struct histogram *part)
{
	for (unsigned i = 0; i <= HISTOGRAM_BOUNDS; i++)
		counter_add(&total->buckets[i], part->buckets[i]);
	add_seconds(total, part->seconds);
}

void
histogram_reset(struct histogram *histogram)
{
	for (unsigned i = 0; i <= HISTOGRAM_BOUNDS; i++)
		histogram->buckets[i] = 0;
	histogram->seconds = 0;
}

/* The count is computed from the buckets, so that the two agree even during a concurrent write. */
json_t *
histogram_report(const struct histogram *histogram)
{
	json_t *buckets = must(json_array());
	json_int_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BOUNDS; i++) {
		count += (json_int_t)histogram->buckets[i];
		json_array_append_new(buckets,
				      json_pack("[f, I]", clock_seconds(bounds[i]), count));
	}
	count += (json_int_t)histogram->buckets[HISTOGRAM_BOUNDS];
	return must(json_pack("{s:I, s:f, s:o}", "count", count, "sum_s",
			      (double)histogram->seconds, "buckets", buckets));
}
