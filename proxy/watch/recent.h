/*
 * Turns the daemon's counters, which run from its start, into what has happened lately. It adds
 * that to a status as objects named "recent"; nfsplus-status(1) has their fields. Any one thread.
 */
#ifndef PROXY_WATCH_RECENT_H
#define PROXY_WATCH_RECENT_H

#include <jansson.h>

#define RECENT_WINDOW 10  /* samples, for all but a link's rates and the CPU */
#define RECENT_HISTORY 60 /* rates of a link */

/* All zeros is empty. */
struct recent {
	struct sample {
		json_t *status;
		double at;
	} samples[RECENT_WINDOW]; /* the oldest first */
	size_t count;
};

/* Keeps a reference. The time is in seconds, and must grow. */
void recent_add(struct recent *recent, json_t *status, double now);
void recent_clear(struct recent *recent);

#endif
