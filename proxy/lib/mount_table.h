/*
 * Reads the kernel's mount table, one entry at a time. It never touches a mounted file system, so
 * it cannot hang on a dead one. Any thread may use a struct mount_table of its own.
 */
#ifndef PROXY_LIB_MOUNT_TABLE_H
#define PROXY_LIB_MOUNT_TABLE_H

#include <mntent.h>
#include <stdbool.h>
#include <stdio.h>

/* proc(5) has the format. The kernel signals each change of the table to poll() on this file. */
#define MOUNT_TABLE_PATH "/proc/self/mountinfo"

struct mount_table {
	FILE *file;
	char *line;
	size_t line_size;
	struct mntent entry;
	const char *device; /* MAJOR:MINOR of `entry`, as in /sys/class/bdi */
};

/* `path` is MOUNT_TABLE_PATH, except in tests. Returns false and sets errno on failure. */
bool mount_table_open(struct mount_table *table, const char *path);

/*
 * Returns the next entry, which is valid until the next call, or NULL at the end. Its mnt_opts has
 * the options of the mount and then those of its file system, so "ro" appears if either is
 * read-only.
 */
const struct mntent *mount_table_next(struct mount_table *table);

void mount_table_close(struct mount_table *table);

#endif
