/* What every byte of a test file should be: a cheap function of the file and the offset. */
#ifndef LOAD_PATTERN_H
#define LOAD_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/* Stands for a file. `name` is its last path component. */
uint64_t pattern_key(const char *name);

void pattern_fill(uint64_t key, uint64_t offset, uint8_t *bytes, size_t size);

/* Returns the index of the first wrong byte, or `size` if all are right. */
size_t pattern_check(uint64_t key, uint64_t offset, const uint8_t *bytes, size_t size);

#endif
