/*
 * Turns the daemon's counters, which run from its start, into what has happened lately. It adds
 * that to a status as objects named "recent"; nfsplus-status(1) has their fields. Any one thread.
 */
#ifndef PROXY_CLI_RECENT_STATS_H
#define PROXY_CLI_RECENT_STATS_H

#include <jansson.h>

#define RECENT_STATS_WINDOW 10  /* samples, for all but a link's rates and the CPU */
#define RECENT_STATS_HISTORY 60 /* rates of a link */

/* All zeros is empty. */
struct recent_stats {
	struct status_sample {
		json_t *status;
		double time;
	} samples[RECENT_STATS_WINDOW]; /* the oldest first */
	size_t count;
};

/* Keeps a reference. The time is in seconds, and must grow. */
void recent_stats_add(struct recent_stats *recent, json_t *status, double now);
void recent_stats_clear(struct recent_stats *recent);

#endif
