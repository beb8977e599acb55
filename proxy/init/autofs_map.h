/*
 * Reads and rewrites autofs maps, and makes the entries for the exports of a whole NAS. autofs(5)
 * and auto.master(5) have the formats. The master map is read by doctor/autofs_maps.h. Entries are
 * read here, as a rewrite needs their exact bytes and must leave alone any that it does not fully
 * understand. Only the main thread calls these functions.
 */
#ifndef PROXY_INIT_AUTOFS_MAP_H
#define PROXY_INIT_AUTOFS_MAP_H

#include <mntent.h>

#include "proxy/config/config.h"
#include "proxy/init/direct_mount.h"

/*
 * Opens `map` on the file that an autofs entry of the mount table names, and adds the NFS mounts
 * that it gives `target`. Fails if the map is a program or comes from a directory service.
 */
bool autofs_map_read(struct mount_target *target, const struct mntent *autofs,
		     struct file_change *map, struct errmsg *errmsg);

/* Returns whether the master map has `dir` as a mount point. */
bool autofs_map_is_listed(const char *dir);

/* Replaces the entries that have a `new_path`. `port` is the daemon's. */
void autofs_map_edit(const struct mount_target *target, unsigned port, struct file_change *map);

/* Returns whether a map can have this path as it is, with no quotes or escapes. */
bool autofs_map_is_plain_path(const char *path);

/* The exports of a NAS, and where they are to appear. */
struct autofs_tree {
	const char *dir;      /* the directory on this host */
	const char *nas_path; /* the path on the NAS that `dir` stands for */
	const char *name;     /* the same path, as the daemon serves it */
	char **exports;       /* below nas_path, and sorted */
	size_t export_count;
	unsigned port;
};

/* Each wildcard map is a file. If more would be needed, the direct map lists all exports. */
#define AUTOFS_MAX_WILDCARDS 16
#define AUTOFS_MAX_FILES (AUTOFS_MAX_WILDCARDS + 2)

/*
 * Makes a wildcard map for each directory that holds exports. autofs cannot nest those, so an
 * export that lies beside such a directory gets an entry in a direct map. The last of `files`,
 * which must be zeroed, lists the maps in auto.master.d. Exports that a map cannot name count in
 * *skipped. A file that exists keeps its lines, and gains only the keys that it lacks.
 */
bool autofs_map_create(const struct autofs_tree *tree, struct file_change files[AUTOFS_MAX_FILES],
		       size_t *skipped, struct errmsg *errmsg);

#endif
