/* A disk's folder and its files. These calls wait on the disk. Its steward, but where said. */
#ifndef PROXY_BLOCKS_DISK_FILES_H
#define PROXY_BLOCKS_DISK_FILES_H

#include "proxy/blocks/disk.h"

/* Each returns false or -1 having set the disk's state. */

/* Opens and locks the folder, making it if need be, unless the one that is open is still it. */
bool disk_files_open_dir(struct disk *disk, bool *is_new);

/* Whether a page can be written and read back. */
bool disk_files_probe(struct disk *disk);

/* Looks how much space is free. */
bool disk_files_measure(struct disk *disk);

/* The numbers of its segments, the newest first. The caller frees them. */
bool disk_files_list(struct disk *disk, uint32_t **numbers, size_t *count);

/* These return -1, or an errno, and leave the state alone. Any thread that may wait. */

int disk_files_open_data(const struct disk *disk, uint32_t number, int flags);
int disk_files_open_index(const struct disk *disk, uint32_t number, int flags);

/* Both keep the bytes out of the page cache. A read sets *size to what there was. */
int disk_files_read_data(const struct disk *disk, int fd, char *to, size_t *size, uint64_t offset);
int disk_files_write_data(const struct disk *disk, int fd, const char *from, size_t size,
			  uint64_t offset);

int disk_files_write(int fd, const char *from, size_t size, uint64_t offset);

/* Returns the number of entries, of which `to` has room for the most. A missing file has none. */
ssize_t disk_files_read_index(const struct disk *disk, uint32_t number, bool drop_cache);

#endif
