/*
 * Forgets the mounted paths that are no longer in use. It reads the host's mount table shortly
 * after each mount and unmount, and otherwise once a minute, as a lazy unmount sends no UMNT. Only
 * the main thread may call these functions.
 */
#ifndef PROXY_FRONT_MOUNT_EXPIRY_H
#define PROXY_FRONT_MOUNT_EXPIRY_H

#include "proxy/export/export.h"
#include "proxy/lib/workqueue.h"

/* This must outlive the workqueue's jobs. */
struct mount_expiry {
	/* The owner sets these, and zeroes the rest. */
	const struct active_config *active;
	struct workqueue *workqueue;
	/* Returns true if a command or a dataset needs `path` in the export with this index. */
	bool (*is_needed)(void *context, size_t export, const char *path);
	void *context;

	int64_t read_at; /* when the last reading of the mount table began */
	bool reading, stopped;
};

void mount_expiry_tick(struct mount_expiry *expiry, int64_t now);

/* Forgets nothing more, and has the mounted paths saved at once. Call it on each tick of a stop. */
void mount_expiry_stop(struct mount_expiry *expiry);

#endif
