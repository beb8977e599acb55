/*
 * Provides allocation that exits instead of failing. The memory that calls take is checked against
 * `buffers` before it is allocated, so there is no sensible way to recover from a failure here.
 * Clients retransmit their calls to the restarted daemon. Any thread may call these functions.
 */
#ifndef PROXY_LIB_MEMORY_H
#define PROXY_LIB_MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* Returns `allocated`, or exits the program if it is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Tunes malloc for megabyte buffers that are freed soon. Call it before any thread starts. */
void memory_tune(void);

/* Returns freed memory to the system. */
void memory_trim(void);

/* Calls memory_trim() only if more than `bytes` of the process are resident. */
void memory_trim_above(uint64_t bytes);

#endif
