/*
 * Translates a path on the command line into a path that the daemon knows, by means of the mount
 * table. Only the main thread calls these functions.
 */
#ifndef PROXY_CLI_PATH_MAPPER_H
#define PROXY_CLI_PATH_MAPPER_H

#include <limits.h>
#include <sys/types.h>

#include "proxy/config/config.h"

/*
 * A path as the daemon takes it: what was mounted, and the rest of the path below the mount point.
 */
struct mapped_path {
	char mount[PATH_MAX]; /* the path that was mounted, without "localhost:"; "" if none */
	char below[PATH_MAX];
};

struct path_mapper;

/*
 * Reads the mount table from `file`, which has the format of /proc/self/mounts. An unreadable file
 * counts as empty. Returns NULL if memory runs out.
 */
struct path_mapper *path_mapper_new(const char *file, const struct config *config);
void path_mapper_free(struct path_mapper *mapper);

/* Makes path_mapper_map() call read_link() in place of readlink(). */
void path_mapper_set_readlink(struct path_mapper *mapper,
			      ssize_t (*read_link)(const char *path, char *target, size_t size));

/*
 * Makes path_mapper_map() not follow symbolic links on the daemon's mounts, so that it never waits
 * for the NAS.
 */
void path_mapper_skip_own_mounts(struct path_mapper *mapper);

/*
 * Maps the path `typed`. Returns NULL on success, and otherwise an error message.
 *
 * Symbolic links are followed, so this can block on a mount. A component that cannot be read is
 * taken as written, because it may have been removed, or be accessible only to the user of --user.
 *
 * The kernel may have cached an outdated target for a link on one of our mounts. If the path
 * crosses such a link, *unfollowed gets the path with the first such link unresolved, for the
 * daemon to read. Otherwise unfollowed->mount is "".
 */
const char *path_mapper_map(const struct path_mapper *mapper, const char *typed,
			    struct mapped_path *mapped, struct mapped_path *unfollowed);

#endif
