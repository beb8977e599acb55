/*
 * The expected contents of a test file. Each byte is a cheap function of the file's name and the
 * offset.
 */
#ifndef LOAD_PATTERN_H
#define LOAD_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/* Returns the key that selects a file's pattern. `name` is the last component of its path. */
uint64_t pattern_key(const char *name);

void pattern_fill(uint64_t key, uint64_t offset, uint8_t *bytes, size_t size);

/* Returns the index of the first wrong byte, or `size` if all are right. */
size_t pattern_check(uint64_t key, uint64_t offset, const uint8_t *bytes, size_t size);

#endif
