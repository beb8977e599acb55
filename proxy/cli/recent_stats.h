/*
 * Computes recent rates and percentiles from successive status replies, whose counters run from the
 * daemon's start. The results are added to each reply as objects named "recent", whose fields
 * nfsplus-status(1) lists. Only one thread at a time may use a struct recent_stats.
 */
#ifndef PROXY_CLI_RECENT_STATS_H
#define PROXY_CLI_RECENT_STATS_H

#include <jansson.h>

/* The results cover this many samples, but a link's rates and the CPU share only the last two. */
#define RECENT_STATS_WINDOW 10

/* A link's history has this many rates. */
#define RECENT_STATS_HISTORY 60

/* The latest status replies. A zeroed struct is empty. */
struct recent_stats {
	struct status_sample {
		json_t *status;
		double time;
	} samples[RECENT_STATS_WINDOW]; /* oldest first */
	size_t count;
};

/*
 * Adds the "recent" objects to `status`, and keeps a reference to it. `now` is in seconds, and must
 * increase from call to call.
 */
void recent_stats_add(struct recent_stats *recent, json_t *status, double now);
void recent_stats_clear(struct recent_stats *recent);

#endif
