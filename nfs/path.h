/* Text operations on paths. They touch no file system, and any thread may call them. */
#ifndef NFS_PATH_H
#define NFS_PATH_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* This is the number of symbolic links that Linux follows. */
#define PATH_MAX_LINKS 40

/*
 * Normalizes `path` in place: removes ".", ".." and leading, doubled and trailing slashes. The root
 * becomes "". Returns false if the path leads above the root.
 */
bool path_normalize(char *path);

/*
 * Works like path_normalize() on a path whose first `walked` bytes are normalized and known to be
 * directories. A ".." after any later component stays, because that component may be a symbolic
 * link.
 */
bool path_normalize_partial(char *path, size_t walked);

/*
 * If `path` is `dir` or lies below it, returns the rest of `path`; else returns NULL. Both must be
 * normalized, except that they may have leading slashes.
 */
const char *path_below(const char *path, const char *dir);

/* A path_link_reader works like readlink() on `path`. `rest` is the unresolved input. */
typedef ssize_t path_link_reader(void *context, const char *path, const char *rest,
				 char target[PATH_MAX]);

/*
 * Resolves `input` from the directory in `path`, and leaves the result in `path`. `path` has a
 * slash before each component, so the root is "". Unlike realpath(), this lets `read_link` inspect
 * each step, and keeps a component that cannot be read as it is. It overwrites `input`. Returns 0
 * or an errno.
 */
int path_resolve(char path[PATH_MAX], char input[PATH_MAX], path_link_reader *read_link,
		 void *context);

#endif
