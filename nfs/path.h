/* Paths as MOUNT has them, taken apart by their text alone. Any thread. */
#ifndef NFS_PATH_H
#define NFS_PATH_H

#include <stdbool.h>

/*
 * Rewrites a path in place with no ".", "..", or leading, doubled or trailing slash; the top
 * becomes "". Returns false if it leads above the top.
 */
bool path_normalize(char *path);

/*
 * If `path` is `folder` or lies below it, returns the rest of it, else NULL. Both must be normal,
 * but for leading slashes.
 */
const char *path_below(const char *path, const char *folder);

#endif
