/*
 * The paths below an export's root that the NAS's mountd has let this host mount, with their
 * handles. They let a mount succeed without mountd, and tell the metadata cache where a nested
 * export belongs. The registry saves them.
 *
 * Any thread may call these functions. mounted_paths_set_mount_points() takes the metadata cache's
 * locks while it holds the table's lock. The reverse cannot happen, as that cache never calls out
 * and never returns with a lock held.
 */
#ifndef PROXY_STATE_MOUNTED_PATHS_H
#define PROXY_STATE_MOUNTED_PATHS_H

#include <jansson.h>

#include "metacache/metacache.h"
#include "proxy/config/config.h"

/* A full table drops its oldest entry that has `by_lookup`, or else its oldest entry. */
#define MOUNTED_PATHS_MAX 256

struct mounted_paths;

/* Both paths are normalized, and relative to the export's root. */
struct mounted_path {
	char path[CONFIG_MAX_PATH + 1];
	char real_path[CONFIG_MAX_PATH + 1]; /* with the known symbolic links resolved */
	struct handle handle;                /* the NAS's handle, without our tag */
	bool by_lookup;                      /* LOOKUPs from the root give the same handle */
};

struct mounted_paths *mounted_paths_new(void);
void mounted_paths_free(struct mounted_paths *table);

/* Adds a copy of `mounted`, replacing any entry with the same path. */
void mounted_paths_put(struct mounted_paths *table, const struct mounted_path *mounted);
void mounted_paths_remove(struct mounted_paths *table, const char *path);

/*
 * Removes the entries that have `by_lookup`, after the export's identity has changed. The others
 * stay, because a nested export may have kept its own identity.
 */
void mounted_paths_remove_by_lookup(struct mounted_paths *table);

/* Copies the entry for `path` or its nearest mounted ancestor, or returns false. */
bool mounted_paths_find(struct mounted_paths *table, const char *path, struct mounted_path *found);

/* Tells the metadata cache, if there is one, the paths of the handles that no LOOKUP returns. */
void mounted_paths_set_mount_points(struct mounted_paths *table, struct meta_export *meta_export,
				    int64_t now);

/* Finds the path digest of a mounted handle that no LOOKUP returns. Returns false for any other. */
bool mounted_paths_digest(struct mounted_paths *table, const nfs_fh3 *handle,
			  struct path_digest *digest);

/* Returns whether the table has changed since it was last formatted or parsed. */
bool mounted_paths_changed(const struct mounted_paths *table);
json_t *mounted_paths_format(struct mounted_paths *table);

/* Adds the entries of an array from mounted_paths_format(). Returns false if it is damaged. */
bool mounted_paths_parse(struct mounted_paths *table, json_t *json);

#endif
