/*
 * The files and directories of one export whose attributes this host's kernel may still trust, and
 * the queues of those that it must revalidate.
 *
 * Linux trusts an object's attributes, and with them its pages, names and permissions, for at most
 * the mount's attribute timeout after the reply that last brought them. So an entry lasts from such
 * a reply until that timeout, and a change to any other object needs nothing done.
 *
 * All handles are the NAS's own. The code does no I/O and reads no clock. Any thread may call it,
 * but only one may take files from the queues.
 */
#ifndef PROXY_KERNEL_KERNEL_FILES_H
#define PROXY_KERNEL_KERNEL_FILES_H

#include <stdatomic.h>
#include <stddef.h>

#include "nfs/credential.h"
#include "nfs/handle.h"

#define KERNEL_FILES_SHARDS 64

/*
 * A revalidation makes the kernel trust the attributes anew, so a file that keeps changing would be
 * revalidated for ever. That ends after this many in a row, once no program has caused a call on
 * the file for a whole timeout.
 */
#define KERNEL_FILES_MAX_UNUSED 4

struct kernel_files;

/* The tables of all exports share these. */
struct kernel_files_limits {
	size_t max_count;
	_Atomic int64_t timeout; /* the longest time for which a mount trusts attributes */
	_Atomic size_t count;
	_Atomic uint64_t evicted; /* entries that had to make room before their timeout */
};

struct kernel_file {
	struct handle handle;
	ftype3 type;
	uint64_t fsid, fileid;
};

enum kernel_queue {
	KERNEL_QUEUE_CHANGED, /* files that are named as changed */
	KERNEL_QUEUE_TREES,   /* files in a tree in which anything may have changed */
	KERNEL_QUEUE_COUNT,
};

struct kernel_files *kernel_files_new(struct kernel_files_limits *limits);
void kernel_files_free(struct kernel_files *files);

/*
 * Records that the kernel gets `attributes` in the reply to a call that arrived at `called_at`. If
 * the file was reported as changed since then, they may be stale already, and it is queued.
 * `caller` is NULL if it is not known.
 */
void kernel_files_add(struct kernel_files *files, const nfs_fh3 *handle, const fattr3 *attributes,
		      const struct credential *caller, int64_t called_at, int64_t now);

/*
 * Sets the ids in `user` to those of the last caller other than root that got the file's
 * attributes, or to its owner's if the callers are not known. Returns false if there is none.
 */
bool kernel_files_find_user(struct kernel_files *files, const nfs_fh3 *handle,
			    struct credential *user);

/* Queues a file that has changed. Returns false if it has no entry. */
bool kernel_files_queue(struct kernel_files *files, const nfs_fh3 *handle, int64_t now);

/* A kernel_files_filter is called with a shard's lock held. */
typedef bool kernel_files_filter(void *context, const nfs_fh3 *handle);

/* For a changed tree, call the first at once, and then the second for each shard. */
void kernel_files_begin_tree(struct kernel_files *files, int64_t now);
void kernel_files_queue_tree(struct kernel_files *files, unsigned shard_index,
			     kernel_files_filter *is_in_tree, void *context, int64_t now);

/*
 * Takes up to `max` files that were queued by `queued_by`, and returns their number. Each must then
 * be passed to kernel_files_finish(), which with `again` puts it back at the end of a queue.
 */
size_t kernel_files_take(struct kernel_files *files, enum kernel_queue queue, int64_t queued_by,
			 struct kernel_file *taken, size_t max);
void kernel_files_finish(struct kernel_files *files, const struct kernel_file *taken, bool again,
			 int64_t now);

size_t kernel_files_queued(const struct kernel_files *files);

/* Returns whether the kernel may still trust a file that had to make room. */
bool kernel_files_incomplete(const struct kernel_files *files, int64_t now);

/* Frees entries that have timed out, queued or not. One call does a bounded amount of work. */
void kernel_files_expire(struct kernel_files *files, int64_t now);

#endif
