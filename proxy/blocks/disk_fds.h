/*
 * Keeps the data files of a cache disk open between reads. Opening and closing can block on the
 * disk, so no event loop may call these functions. Any other thread may.
 */
#ifndef PROXY_BLOCKS_DISK_FDS_H
#define PROXY_BLOCKS_DISK_FDS_H

#include <stddef.h>
#include <stdint.h>

struct disk;
struct disk_fds;

/* The table's size follows from the limit on descriptors, which `disk_count` disks share. */
struct disk_fds *disk_fds_new(size_t disk_count);

/* No descriptor may be in use. */
void disk_fds_free(struct disk_fds *fds);

/* Returns a descriptor for reading a segment's data file, or -1 with errno set. */
int disk_fds_get(struct disk *disk, uint32_t number);

/* Ends the use of a descriptor that disk_fds_get() has returned for `number`. */
void disk_fds_put(struct disk *disk, uint32_t number, int fd);

/* Closes a file that has been removed, as soon as it is not in use. That frees its space. */
void disk_fds_forget(struct disk *disk, uint32_t number);
void disk_fds_forget_all(struct disk *disk);

/* Closes the files that have long been idle, or all of them if descriptors are short. */
void disk_fds_trim(struct disk *disk, int64_t now);

#endif
