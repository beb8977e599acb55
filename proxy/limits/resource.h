/* What calls wait for, and whose turn it is there: a ceiling, or a lane of an export. Pure. */
#ifndef PROXY_LIMITS_RESOURCE_H
#define PROXY_LIMITS_RESOURCE_H

#include "proxy/limits/classes.h"

/*
 * Start-time fair queueing. Each class has a virtual time, which grows by what it takes over its
 * weight, and the earliest goes next. None lags behind the clock, so idleness earns no credit.
 */
struct turns {
	double clock;
	int64_t full_at; /* when the resource last made a call wait */
	double times[CLASSES_MAX];
};

double turns_time(const struct turns *turns, unsigned class);
void turns_take(struct turns *turns, unsigned class, double amount);

/* So many units a second. A call goes whole, and those after it wait until it is paid for. */
struct ceiling {
	uint64_t per_second; /* or CONFIG_UNLIMITED */
	int64_t paid_at;
	struct turns turns;
};

/* The time that so many units take; 0 with no limit. */
int64_t ceiling_time(const struct ceiling *ceiling, uint64_t units);

bool ceiling_is_open(struct ceiling *ceiling, int64_t now);
void ceiling_charge(struct ceiling *ceiling, uint64_t units, int64_t now);
void ceiling_refund(struct ceiling *ceiling, uint64_t units);

#endif
