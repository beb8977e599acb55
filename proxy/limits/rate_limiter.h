/* What calls wait for, and whose turn it is there: a ceiling, or a lane of an export. Pure. */
#ifndef PROXY_LIMITS_RATE_LIMITER_H
#define PROXY_LIMITS_RATE_LIMITER_H

#include "proxy/limits/classifier.h"

/*
 * Start-time fair queueing. Each class has a virtual time, which grows by what it takes over its
 * weight, and the earliest goes next. None lags behind the clock, so idleness earns no credit.
 */
struct fair_queue {
	double virtual_time;
	int64_t congested_at; /* when the resource last made a call wait */
	double class_times[MAX_LIMIT_CLASSES];
};

double fair_queue_start_time(const struct fair_queue *fair, unsigned class);
void fair_queue_charge(struct fair_queue *fair, unsigned class, double amount);

/* So many units a second. A call goes whole, and those after it wait until it is paid for. */
struct rate_limiter {
	uint64_t per_second; /* or CONFIG_UNLIMITED */
	int64_t next_at;
	struct fair_queue fair;
};

/* The time that so many units take; 0 with no limit. */
int64_t rate_limiter_duration(const struct rate_limiter *limiter, uint64_t units);

bool rate_limiter_allows(struct rate_limiter *limiter, int64_t now);
void rate_limiter_charge(struct rate_limiter *limiter, uint64_t units, int64_t now);
void rate_limiter_refund(struct rate_limiter *limiter, uint64_t units);

#endif
