/*
 * Times and durations are int64_t nanoseconds. Any thread may call these functions. The simulation
 * links its own clock_now().
 */
#ifndef PROXY_LIB_CLOCK_H
#define PROXY_LIB_CLOCK_H

#include <stdint.h>
#include <sys/time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* Returns monotonic time. It is always above 0, so that 0 can mean "never". */
int64_t clock_now(void);

static inline struct timeval
clock_timeval(int64_t duration)
{
	return (struct timeval){ duration / SECOND, duration % SECOND / MICROSECOND };
}

static inline double
clock_seconds(int64_t duration)
{
	return (double)duration / (double)SECOND;
}

#endif
