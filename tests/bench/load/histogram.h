/*
 * A histogram of latencies, of constant size. A percentile is at most 1/64 too high, and the
 * maximum is exact.
 */
#ifndef LOAD_HISTOGRAM_H
#define LOAD_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_STEP_BITS 6
/* The number of buckets from one power of two to the next. */
#define HISTOGRAM_STEPS (1U << HISTOGRAM_STEP_BITS)

struct histogram {
	uint64_t count;
	uint64_t max;
	uint64_t buckets[64 * HISTOGRAM_STEPS];
};

void histogram_add(struct histogram *histogram, uint64_t value);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* Returns the value that `percent` of the samples do not exceed, or 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);

#endif
