/* Turns a PATH of the command line into one that the daemon knows. The main thread. */
#ifndef PROXY_CLI_PLACE_H
#define PROXY_CLI_PLACE_H

#include <limits.h>
#include <sys/types.h>

#include "proxy/config/config.h"

struct place {
	char mount[PATH_MAX]; /* what was mounted, without "localhost:"; empty for no place */
	char below[PATH_MAX];
};

struct mount_table;

/* `file` is in the format of /proc/self/mounts. One that cannot be read lists nothing. */
struct mount_table *mount_table_read(const char *file, const struct config *config);
void mount_table_free(struct mount_table *table);

/* Has place_find() use this in place of readlink(). */
void mount_table_read_links_with(struct mount_table *table,
				 ssize_t (*read_link)(const char *path, char *target, size_t size));

/* Has it take names on our mounts as written, so that it never waits for the NAS. */
void mount_table_keep_off(struct mount_table *table);

/*
 * Follows symbolic links, and so may wait on a mount. Where the way cannot be followed, the rest is
 * taken as written: it may be gone, or closed to us and not to the user for whom we act.
 *
 * The kernel may remember a link on our mount wrongly. If there is one, *unfollowed is the same
 * path with that link left for the daemon to read. Returns why there is no place, or NULL.
 */
const char *place_find(const struct mount_table *table, const char *typed, struct place *place,
		       struct place *unfollowed);

#endif
