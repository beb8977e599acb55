/* How long calls took. One thread at a time may write a histogram, and any may read it. */
#ifndef PROXY_LIB_HISTOGRAM_H
#define PROXY_LIB_HISTOGRAM_H

#include <jansson.h>

#include "proxy/lib/counter.h"

#define HISTOGRAM_BOUNDS 22

/* All zeros is an empty one. */
struct histogram {
	_Atomic double seconds; /* nanoseconds would wrap, with thousands of calls in flight */
	_Atomic uint64_t buckets[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
};

void histogram_record(struct histogram *histogram, int64_t duration);
void histogram_merge(struct histogram *total, const struct histogram *part);
void histogram_reset(struct histogram *histogram);

/* As nfsplus-status(1) describes it. */
json_t *histogram_report(const struct histogram *histogram);

#endif
