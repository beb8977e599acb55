/*
 * Creates and locks directories, and replaces files atomically. These functions block on the disk,
 * so no running event loop may call them. On failure they return false or -1 with errno set.
 */
#ifndef PROXY_LIB_FS_H
#define PROXY_LIB_FS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

/* Creates a directory with `mode` unless it exists. Missing parents are created with mode 0755. */
bool fs_make_dir(const char *path, mode_t mode);

/* Returns the directory's fd, under flock(). EWOULDBLOCK means that another process has it. */
int fs_lock_dir(const char *path);

/*
 * These two write a temporary file with mode 0600, fsync() it, and rename it to `name`. After a
 * crash the file has either its old or its new contents.
 */
bool fs_replace_file_with(int dir_fd, const char *name, bool (*write)(FILE *, void *),
			  void *context);
bool fs_replace_file(int dir_fd, const char *name, const void *data, size_t size);

#endif
