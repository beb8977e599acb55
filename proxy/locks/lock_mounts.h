/* Watches the mount table for mounts of ours whose locks do not fit the conf file. Main thread. */
#ifndef PROXY_LOCKS_LOCK_MOUNTS_H
#define PROXY_LOCKS_LOCK_MOUNTS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/config/config.h"

struct lock_mounts {
	/* Set by the owner. */
	void (*changed)(struct lock_mounts *mounts); /* before the table has been read again */

	json_t *warnings; /* an array of strings */
	bool sends_locks; /* a mount of ours has the kernel call a lock manager */

	int fd;
	struct event *event;
	bool stale;
};

void lock_mounts_start(struct lock_mounts *mounts, struct event_base *base);
void lock_mounts_stop(struct lock_mounts *mounts);

/* Reads the table if it has changed, and logs the warnings that are new. */
void lock_mounts_tick(struct lock_mounts *mounts, const struct config *config);

#endif
