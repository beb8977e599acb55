#include "proxy/core/meta_clock.h"

#include <time.h>

#include "proxy/lib/clock.h"

/* This is the wall clock at start-up minus the monotonic clock. */
static int64_t clock_offset;

void
meta_clock_init(void)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	clock_offset = wall.tv_sec * SECOND + wall.tv_nsec - clock_now();
}

int64_t
meta_now(void)
{
	return meta_time(clock_now());
}

int64_t
meta_time(int64_t clock)
{
	return clock + clock_offset;
}
