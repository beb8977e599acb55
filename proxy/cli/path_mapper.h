/* Turns a PATH of the command line into one that the daemon knows. The main thread. */
#ifndef PROXY_CLI_PATH_MAPPER_H
#define PROXY_CLI_PATH_MAPPER_H

#include <limits.h>
#include <sys/types.h>

#include "proxy/config/config.h"

struct mapped_path {
	char mount[PATH_MAX]; /* what was mounted, without "localhost:"; empty for no place */
	char below[PATH_MAX];
};

struct path_mapper;

/* `file` is in the format of /proc/self/mounts. One that cannot be read lists nothing. */
struct path_mapper *path_mapper_new(const char *file, const struct config *config);
void path_mapper_free(struct path_mapper *mapper);

/* Has path_mapper_map() use this in place of readlink(). */
void path_mapper_set_readlink(struct path_mapper *mapper,
			      ssize_t (*read_link)(const char *path, char *target, size_t size));

/* Has it take names on our mounts as written, so that it never waits for the NAS. */
void path_mapper_skip_own_mounts(struct path_mapper *mapper);

/*
 * Follows symbolic links, and so may wait on a mount. Where the way cannot be followed, the rest is
 * taken as written: it may be gone, or closed to us and not to the user for whom we act.
 *
 * The kernel may remember a link on our mount wrongly. If there is one, *unfollowed is the same
 * path with that link left for the daemon to read. Returns why there is no place, or NULL.
 */
const char *path_mapper_map(const struct path_mapper *mapper, const char *typed,
			    struct mapped_path *mapped, struct mapped_path *unfollowed);

#endif
