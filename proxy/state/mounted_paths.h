/*
 * The paths below an export's root that the NAS's mountd has let this host mount, with their
 * handles. They let a mount succeed without mountd, and tell the metadata cache where a nested
 * export belongs. The registry saves them. Handles work without an entry; a directory whose entry
 * is gone keeps its place while it is cached, and then gets the export's strictest rule.
 *
 * Any thread may call these functions. They take the metadata cache's locks while they hold the
 * table's lock. The reverse cannot happen, as that cache never calls out and never returns with a
 * lock held.
 */
#ifndef PROXY_STATE_MOUNTED_PATHS_H
#define PROXY_STATE_MOUNTED_PATHS_H

#include <jansson.h>

#include "metacache/metacache.h"
#include "proxy/config/config.h"

/* A full table drops its oldest entry that is unused, or has `by_lookup`, or else its oldest. */
#define MOUNTED_PATHS_MAX 8192

struct mounted_paths;

/* Both paths are normalized, and relative to the export's root. */
struct mounted_path {
	char path[CONFIG_MAX_PATH + 1];
	char real_path[CONFIG_MAX_PATH + 1]; /* with the known symbolic links resolved */
	struct handle handle;                /* the NAS's handle, without our tag */
	bool by_lookup;                      /* LOOKUPs from the root give the same handle */
	bool is_export;                      /* it is known to be the root of a NAS's export */
};

struct mounted_paths *mounted_paths_new(void);
void mounted_paths_free(struct mounted_paths *table);

/*
 * Adds a copy of `mounted`, replacing any entry with the same path. Other entries with its handle
 * take its `real_path`. `for_client` says that a client gets the handle, and is about to mount it.
 */
void mounted_paths_put(struct mounted_paths *table, const struct mounted_path *mounted,
		       bool for_client);
void mounted_paths_remove(struct mounted_paths *table, const char *path);

/*
 * Removes the entries that have `by_lookup`, after the export's identity has changed. The others
 * stay, because a nested export may have kept its own identity.
 */
void mounted_paths_remove_by_lookup(struct mounted_paths *table);

/* Copies the entry for `path` or its nearest mounted ancestor, or returns false. */
bool mounted_paths_find(struct mounted_paths *table, const char *path, struct mounted_path *found);

/* Copies an entry without `by_lookup` whose handle has the handle_hash() `key`, if there is one. */
bool mounted_paths_find_key(struct mounted_paths *table, uint64_t key, struct mounted_path *found);

/*
 * Tells the metadata cache, if there is one, the paths of the handles that no LOOKUP returns, now
 * and as the table changes. Call it again when the cache has a new root.
 */
void mounted_paths_set_mount_points(struct mounted_paths *table, struct meta_export *meta_export,
				    int64_t now);

/*
 * An entry is in use from a client's MNT until the host's mount table shows that it is not. The
 * daemon may be unable to see the mount, so the mount table counts only once it has shown the path,
 * or once the client has sent UMNT. UMNT alone proves nothing, as the unmount may yet fail.
 */

/* Records a client's UMNT of `path`, or of all paths if that is NULL. */
void mounted_paths_release(struct mounted_paths *table, const char *path);

struct mounted_paths_expiry {
	const char *const *mounts; /* the normalized paths that the mount table has */
	size_t mount_count;
	int64_t touched_before; /* entries that were put or released since then stay in use */

	/* An unused entry stays if either returns true. A true from the first is remembered. */
	bool (*is_worth_keeping)(void *context, const char *real_path);
	bool (*is_needed)(void *context, const char *real_path);
	void *context;
};

/* Removes the entries that are no longer in use. */
void mounted_paths_expire(struct mounted_paths *table, const struct mounted_paths_expiry *expiry);

/* Returns when an entry was last put or released, in clock_now() time; or 0 if there is none. */
int64_t mounted_paths_touched_at(const struct mounted_paths *table);

/* Returns the number of entries that have `is_export` and are in use. */
size_t mounted_paths_exports_in_use(const struct mounted_paths *table);

/*
 * Returns whether the table has changed since it was last formatted or parsed. A save takes time
 * for each entry, so this stays false for a millisecond per entry after the last one.
 */
bool mounted_paths_changed(const struct mounted_paths *table);

/* Ends that delay, because the daemon is about to stop. */
void mounted_paths_flush(struct mounted_paths *table);

/* Returns the stored form of the table as a new array, and resets mounted_paths_changed(). */
json_t *mounted_paths_format(struct mounted_paths *table);

/* Adds the entries of an array from mounted_paths_format(). Returns false if it is damaged. */
bool mounted_paths_parse(struct mounted_paths *table, json_t *json);

#endif
