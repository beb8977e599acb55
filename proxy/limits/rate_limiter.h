/* Rate limiters, and fair queueing for what calls wait for. The caller provides the locking. */
#ifndef PROXY_LIMITS_RATE_LIMITER_H
#define PROXY_LIMITS_RATE_LIMITER_H

#include "proxy/limits/classifier.h"

/*
 * The state of start-time fair queueing at one limiter or lane. Each class has a virtual time,
 * which grows by what the class uses divided by its weight, and the class with the earliest time
 * goes next. No class falls behind `virtual_time`, so an idle class earns no credit.
 */
struct fair_queue {
	double virtual_time;
	int64_t congested_at; /* when this limiter or lane last made a call wait */
	double class_times[MAX_LIMIT_CLASSES];
};

double fair_queue_start_time(const struct fair_queue *fair, unsigned class);
void fair_queue_charge(struct fair_queue *fair, unsigned class, double amount);

/*
 * Enforces a ceiling in units per second. A call is never split: it goes whole, and the next call
 * waits until `next_at`.
 */
struct rate_limiter {
	uint64_t per_second; /* or CONFIG_UNLIMITED */
	int64_t next_at;
	struct fair_queue fair;
};

/* Returns the time that `units` take at the limiter's rate, or 0 if there is no ceiling. */
int64_t rate_limiter_duration(const struct rate_limiter *limiter, uint64_t units);

bool rate_limiter_allows(struct rate_limiter *limiter, int64_t now);
void rate_limiter_charge(struct rate_limiter *limiter, uint64_t units, int64_t now);
void rate_limiter_refund(struct rate_limiter *limiter, uint64_t units);

#endif
