#include "proxy/shared_meta/host_clocks.h"

#include <sys/param.h>
#include <time.h>

#include "proxy/core/meta_clock.h"
#include "proxy/lib/clock.h"

#define IGNORE_TIME HOUR

struct clock_pair
host_clocks_read(void)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	return (struct clock_pair){ meta_now(), wall.tv_sec * SECOND + wall.tv_nsec };
}

bool
host_clocks_convert(struct host_clocks *clocks, uint64_t run_id, bool is_own, int64_t wall,
		    struct clock_pair now, struct import_times *times)
{
	int64_t skew = is_own ? 0 : IMPORT_CLOCK_SKEW, elapsed = now.wall - wall;
	size_t slot = run_id % HOST_CLOCKS_SLOTS;

	/*
	 * The host is remembered, because a little later its records would pass this test, and
	 * would seem younger than they are.
	 */
	if (elapsed < -skew) {
		clocks->ahead[slot].until = now.meta + IGNORE_TIME;
		clocks->ahead[slot].run_id = run_id;
		clocks->found_ahead_at = now.meta;
		return false;
	}
	if (clocks->ahead[slot].run_id == run_id && now.meta < clocks->ahead[slot].until)
		return false;
	*times = (struct import_times){ now.meta - elapsed - skew,
					now.meta - MAX(elapsed - skew, 0) };
	return true;
}
