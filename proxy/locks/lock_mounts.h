/*
 * This host's mounts of the daemon, as far as locks concern them: whether there are any, and
 * whether their lock options contradict the conf file. Main thread only, except as noted.
 */
#ifndef PROXY_LOCKS_LOCK_MOUNTS_H
#define PROXY_LOCKS_LOCK_MOUNTS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/config/config.h"

/* Watches the mount table. */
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

enum port_mount_state {
	PORT_MOUNTS_UNKNOWN, /* the kernel has not loaded its NFS client */
	PORT_NOT_MOUNTED,
	PORT_MOUNTED,
};

/*
 * Reports whether anything is mounted from `port` on loopback. It covers every mount namespace
 * in this network namespace. A mount counts only after the kernel has started lockd. Any thread.
 */
enum port_mount_state lock_mounts_port_state(uint16_t port);

#endif
