/* Paths, taken apart by their text. It touches no file system. Any thread. */
#ifndef NFS_PATH_H
#define NFS_PATH_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* As many as Linux follows. */
#define PATH_MAX_LINKS 40

/*
 * Rewrites a path in place with no ".", "..", or leading, doubled or trailing slash; the top
 * becomes "". Returns false if it leads above the top.
 */
bool path_normalize(char *path);

/*
 * The same for a path whose first `walked` bytes are normal and known to be folders. A ".." after
 * any other name stays, as that name may be a link.
 */
bool path_normalize_partial(char *path, size_t walked);

/*
 * If `path` is `folder` or lies below it, returns the rest of it, else NULL. Both must be normal,
 * but for leading slashes.
 */
const char *path_below(const char *path, const char *dir);

/* Like readlink(). `rest` is what is left of the way after `path`. */
typedef ssize_t path_link_reader(void *context, const char *path, const char *rest,
				 char target[PATH_MAX]);

/*
 * Follows `way` from the folder in `path`, which has a slash before each name and so is "" for the
 * top. Unlike realpath(), it lets the caller look before each step, and takes a name that cannot be
 * read as it is written. Leaves the end in `path`, uses `way` up, and returns an errno or 0.
 */
int path_resolve(char path[PATH_MAX], char input[PATH_MAX], path_link_reader *read_link,
		 void *context);

#endif
