/*
 * Allocation that does not fail. What calls may take is bounded by `buffers` before it is asked
 * for, so a refusal here leaves nothing sane to do but exit; the client then sends its calls again
 * to the next run. Any thread.
 */
#ifndef PROXY_LIB_MEMORY_H
#define PROXY_LIB_MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* Returns the result of an allocation, unless it is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Sets the allocator up for megabyte buffers that come and go. Call it before any thread starts. */
void memory_tune(void);

/* Gives freed memory back to the system. */
void memory_trim(void);

/* Does so only if the process has more than that many bytes resident. */
void memory_trim_above(uint64_t bytes);

#endif
