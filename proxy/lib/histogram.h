/* A histogram of durations. One thread at a time may write it, and any thread may read it. */
#ifndef PROXY_LIB_HISTOGRAM_H
#define PROXY_LIB_HISTOGRAM_H

#include <jansson.h>

#include "proxy/lib/counter.h"

#define HISTOGRAM_BOUNDS 22

/* A zeroed struct is an empty histogram. */
struct histogram {
	/* The sum is in seconds, as nanoseconds could overflow with many calls in flight. */
	_Atomic double seconds;
	_Atomic uint64_t buckets[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last is unbounded */
};

void histogram_record(struct histogram *histogram, int64_t duration);
void histogram_merge(struct histogram *total, const struct histogram *part);
void histogram_reset(struct histogram *histogram);

/* Returns the JSON object that nfsplus-status(1) describes. */
json_t *histogram_report(const struct histogram *histogram);

#endif
