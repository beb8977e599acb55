/*
 * Shared memory that survives a restart or crash of the daemon, but not a reboot. It is a mapped
 * file, preferably on tmpfs. Only the main thread maps and unmaps.
 */
#ifndef PROXY_LIB_SHM_FILE_H
#define PROXY_LIB_SHM_FILE_H

#include <stddef.h>
#include <stdint.h>

/*
 * Maps the file, creating or extending it with zeros. If the file cannot be used, logs a warning
 * and returns anonymous memory, so this never fails.
 */
void *shm_file_map(const char *path, size_t size);
void shm_file_unmap(void *memory, size_t size);

/* Returns a hash of the kernel's boot id, for recognizing a file from before a reboot. */
uint64_t shm_file_boot_id(void);

#endif
