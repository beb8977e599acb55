/*
 * Forgets the mounted paths that are no longer in use. It reads the host's mount table shortly
 * after each mount and unmount, and otherwise once a minute, as a lazy unmount sends no UMNT. Only
 * the main thread may call these functions.
 */
#ifndef PROXY_FRONT_MOUNT_EXPIRY_H
#define PROXY_FRONT_MOUNT_EXPIRY_H

#include "proxy/export/export.h"
#include "proxy/lib/workqueue.h"

/* A zeroed mount_expiry is ready for use. It must outlive the workqueue's jobs. */
struct mount_expiry {
	int64_t read_at; /* when the last reading of the mount table began */
	bool reading;
};

void mount_expiry_tick(struct mount_expiry *expiry, const struct active_config *active,
		       struct workqueue *workqueue, int64_t now);

#endif
