/*
 * This module opens a cache disk's directory, and reads and writes the files in it. Every function
 * blocks on the disk, so no event loop may call one.
 */
#ifndef PROXY_BLOCKS_DISK_FILES_H
#define PROXY_BLOCKS_DISK_FILES_H

#include "proxy/blocks/disk.h"

/*
 * The next four functions are for the disk's own thread. A false return comes from disk_fail() or
 * disk_set_state().
 */

/*
 * Creates, opens and locks the directory, unless its path still leads to the one that is open. Sets
 * *is_new if it opened a directory.
 */
bool disk_files_open_dir(struct disk *disk, bool *is_new);

/* Returns whether a page can be written and read back. */
bool disk_files_probe(struct disk *disk);

/* Measures the free space, and derives the size of new segments and the reserve from it. */
bool disk_files_measure(struct disk *disk);

/* Lists the numbers of the segments, the newest first. The caller frees *numbers. */
bool disk_files_list(struct disk *disk, uint32_t **numbers, size_t *count);

/*
 * The remaining functions leave the disk's state alone, and reader threads may call them too. These
 * two return a file descriptor, or -1 with errno set.
 */

int disk_files_open_data(const struct disk *disk, uint32_t number, int flags);
int disk_files_open_index(const struct disk *disk, uint32_t number, int flags);

/*
 * These three return 0 or an errno. The two for data keep it out of the page cache. A read sets
 * *size to the number of bytes that it got.
 */
int disk_files_read_data(const struct disk *disk, int fd, char *to, size_t *size, uint64_t offset);
int disk_files_write_data(const struct disk *disk, int fd, const char *from, size_t size,
			  uint64_t offset);

int disk_files_write(int fd, const char *from, size_t size, uint64_t offset);

/*
 * Reads a segment's index file into disk->index_buffer, so it is for the disk's own thread only.
 * Returns the number of entries, which is 0 for a missing file, or -1 with errno set. `drop_cache`
 * removes the file from the page cache afterwards.
 */
ssize_t disk_files_read_index(const struct disk *disk, uint32_t number, bool drop_cache);

#endif
