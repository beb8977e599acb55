/*
 * Translates a path on the command line into a path that the daemon knows, by means of the mount
 * table. Only the main thread calls these functions.
 */
#ifndef PROXY_CLI_PATH_MAPPER_H
#define PROXY_CLI_PATH_MAPPER_H

#include <limits.h>
#include <sys/types.h>

#include "proxy/config/config.h"

/* A path with this prefix begins with an export's name, and not with a mount point. */
#define PATH_MAPPER_LOCALHOST "localhost:"

/* A path as the daemon takes it: what was mounted, and the rest below the mount point. */
struct mapped_path {
	char mount[PATH_MAX]; /* the path that was mounted, without "localhost:"; "" if none */
	char below[PATH_MAX];
};

struct mapper_mount {
	struct mapper_mount *previous;
	char *point;  /* "" for the root */
	char *source; /* NULL unless the mount is ours */
};

struct path_mapper {
	struct mapper_mount *last_mount;

	/* The caller may change these. */
	ssize_t (*read_link)(const char *path, char *target, size_t size); /* readlink() at first */
	bool skip_own_mounts; /* follow no link on them, which could wait for the NAS */
};

/* `file` is MOUNT_TABLE_PATH, except in tests. An unreadable file counts as empty. */
struct path_mapper *path_mapper_new(const char *file, const struct config *config);
void path_mapper_free(struct path_mapper *mapper);

/*
 * Maps the path `typed`. Returns NULL on success, and otherwise an error message.
 *
 * Symbolic links are followed, so this can block on a mount. A component that cannot be read is
 * taken as written, because it may have been removed, or be accessible only to the user of --user.
 *
 * An absolute path that does not lead to one of our mounts is taken as if "localhost:" came before
 * it, because that is how datasets and status print paths.
 *
 * The kernel may have cached an outdated target for a link on one of our mounts. If the path
 * crosses such a link, *unfollowed gets the path with the first such link unresolved, for the
 * daemon to read. Otherwise unfollowed->mount is "".
 */
const char *path_mapper_map(const struct path_mapper *mapper, const char *typed,
			    struct mapped_path *mapped, struct mapped_path *unfollowed);

#endif
