/* Memory that outlives the process but not the host: a mapped file, best on tmpfs. Main thread. */
#ifndef PROXY_LIB_SHM_FILE_H
#define PROXY_LIB_SHM_FILE_H

#include <stddef.h>
#include <stdint.h>

/* What is new is zeros. If the file cannot be had, logs that and returns plain memory. */
void *shm_file_map(const char *path, size_t size);
void shm_file_unmap(void *memory, size_t size);

/* Differs between boots of the host. */
uint64_t shm_file_boot_id(void);

#endif
