/*
 * The helper is a process that makes the kernel revalidate files on the daemon's mounts. It opens
 * each by its handle, and calls statx() with AT_STATX_FORCE_SYNC. The kernel then sends a GETATTR,
 * and stops trusting its pages, names and permissions if the attributes have changed.
 *
 * A handle needs no path. It reaches a file that was renamed, removed or evicted from our caches,
 * or that lies in a directory that root may not search, and it follows no symbolic link.
 *
 * These calls wait for the daemon, so no thread of the daemon may make them: it could keep a dying
 * daemon's port open, and so wait for ever. The helper has none of the daemon's descriptors but its
 * socket, and the daemon never waits for it. It uses a mount only during a batch, and ends itself
 * if one file takes longer than KERNEL_HELPER_TIMEOUT_S.
 *
 * It is safe to open a directory by its handle only because of kernel_cache_refuses() and
 * kernel_cache_delays(), and because the helper first waits for mounts that are in progress.
 */
#ifndef PROXY_KERNEL_KERNEL_HELPER_H
#define PROXY_KERNEL_KERNEL_HELPER_H

#include "proxy/kernel/kernel_files.h"
#include "proxy/kernel/kernel_mounts.h"

/* With this as its only argument, nfsplusd must call kernel_helper_main(). */
#define KERNEL_HELPER_ARGUMENT "--kernel-helper"

#define KERNEL_HELPER_TIMEOUT_S 3
#define KERNEL_BATCH_MAX 32

/* This is the daemon's message. Its handles and fsids are those that the client sees. */
struct kernel_batch {
	struct kernel_listener listener;
	size_t count;
	struct kernel_file files[KERNEL_BATCH_MAX];
};

/*
 * This is the reply, with 0 or an errno for each file. Messages of one bool come before it: true
 * when the helper begins to wait for mounts in progress, and false before it goes on. No signal
 * ends that wait.
 */
struct kernel_batch_result {
	int errors[KERNEL_BATCH_MAX];
};

/* Returns whether a helper would have the capability to open files by their handles. */
bool kernel_helper_is_permitted(void);

/*
 * Starts a helper, and sets its process id and the non-blocking socket to it. The helper ends when
 * that is closed, or with the calling thread. Returns 0 or an errno. This may wait for a disk, so
 * keep it off event loops.
 */
int kernel_helper_start(pid_t *pid, int *fd);

_Noreturn void kernel_helper_main(void);

#endif
