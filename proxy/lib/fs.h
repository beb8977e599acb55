/* Files in state_dir. These calls wait on the disk, so no running event loop may make them. */
#ifndef PROXY_LIB_FS_H
#define PROXY_LIB_FS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

/* Each returns false or -1 with errno set. */

/* Makes the folder with this mode, and its missing parents readable by all. */
bool fs_make_dir(const char *path, mode_t mode);

/* Opens a folder and locks it. EWOULDBLOCK means that another process has. */
int fs_lock_dir(const char *path);

/* After a crash the file has either its old or its new contents. */
bool fs_replace_file_with(int dir_fd, const char *name, bool (*write)(FILE *, void *),
			  void *context);
bool fs_replace_file(int dir_fd, const char *name, const void *data, size_t size);

#endif
