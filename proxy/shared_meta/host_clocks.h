/*
 * Converts between this host's meta_now() and the wall-clock times in other hosts' records. The
 * clocks are assumed to differ by at most IMPORT_CLOCK_SKEW, and a host that is seen to break that
 * is ignored for an hour. Any thread may call these functions.
 */
#ifndef PROXY_SHARED_META_HOST_CLOCKS_H
#define PROXY_SHARED_META_HOST_CLOCKS_H

#include <stdatomic.h>

#include "metacache/import.h"

#define HOST_CLOCKS_SLOTS 1024

/* A zeroed struct is ready for use. */
struct host_clocks {
	struct {
		_Atomic uint64_t run_id;
		_Atomic int64_t until;
	} ahead[HOST_CLOCKS_SLOTS];
	_Atomic int64_t found_ahead_at;
};

/* One moment by two clocks. Unlike meta_now(), the wall clock follows every step that NTP makes. */
struct clock_pair {
	int64_t meta, wall;
};

struct clock_pair host_clocks_read(void);

/*
 * Sets `times` for a call that the run `run_id` sent at `wall` by its own clock, which is not
 * negative. `is_own` says that it is this run. Returns false if that clock is ahead.
 */
bool host_clocks_convert(struct host_clocks *clocks, uint64_t run_id, bool is_own, int64_t wall,
			 struct clock_pair now, struct import_times *times);

#endif
