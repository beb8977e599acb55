/*
 * The paths below an export's root that the NAS's mountd has let this host mount, with their
 * handles. The registry saves them. Any thread.
 */
#ifndef PROXY_STATE_MOUNTED_PATHS_H
#define PROXY_STATE_MOUNTED_PATHS_H

#include <jansson.h>

#include "metacache/metacache.h"
#include "proxy/config/config.h"

/* Past it, the oldest makes room, and those that LOOKUP can find go first. */
#define MOUNTED_PATHS_MAX 256

struct mounted_paths;

/* Paths are normal, and relative to the export's root. */
struct mounted_path {
	char path[CONFIG_MAX_PATH + 1];
	char real_path[CONFIG_MAX_PATH + 1]; /* without symbolic links, as far as they were seen */
	struct handle handle;                /* the NAS's */
	bool by_lookup;                      /* LOOKUPs from the root lead to the same handle */
};

struct mounted_paths *mounted_paths_new(void);
void mounted_paths_free(struct mounted_paths *table);

void mounted_paths_put(struct mounted_paths *table, const struct mounted_path *mounted);
void mounted_paths_remove(struct mounted_paths *table, const char *path);

/* After a change of the export's identity. A nested export may well have kept its own. */
void mounted_paths_remove_by_lookup(struct mounted_paths *table);

/* Finds the longest mounted path that is `path` or leads to it. */
bool mounted_paths_find(struct mounted_paths *table, const char *path, struct mounted_path *found);

/* These two are for the handles that no LOOKUP will put in their place. `volume` may be NULL. */
void mounted_paths_set_mount_points(struct mounted_paths *table, struct meta_export *meta_export,
				    int64_t now);
bool mounted_paths_digest(struct mounted_paths *table, const nfs_fh3 *handle,
			  struct path_digest *digest);

/* Whether it has changed since mounted_paths_format(). */
bool mounted_paths_changed(const struct mounted_paths *table);
json_t *mounted_paths_format(struct mounted_paths *table);

/* Adds the entries of such an array. Returns false if it is damaged. */
bool mounted_paths_parse(struct mounted_paths *table, json_t *json);

#endif
