/*
 * Watches the mount table for mounts of this daemon whose lock options contradict the conf file.
 * Main thread only.
 */
#ifndef PROXY_LOCKS_LOCK_MOUNTS_H
#define PROXY_LOCKS_LOCK_MOUNTS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/config/config.h"

struct lock_mounts {
	/* The caller sets this field. */
	void (*changed)(struct lock_mounts *mounts); /* called before the table is reread */

	json_t *warnings; /* an array of strings, for status */
	bool sends_locks; /* one of our mounts calls a lock manager */

	int fd;
	struct event *event;
	bool stale;
};

void lock_mounts_start(struct lock_mounts *mounts, struct event_base *base);
void lock_mounts_stop(struct lock_mounts *mounts);

/* Rereads the mount table if it has changed, and logs any new warnings. */
void lock_mounts_tick(struct lock_mounts *mounts, const struct config *config);

#endif
