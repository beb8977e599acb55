/*
 * A file system that has only the files of the input, so that no path in it leads to a real file.
 * Each file begins with a line "=== NAME". There are no directories and no symbolic links.
 * local.mk wraps the C library's functions with it, and libFuzzer's own calls are passed on.
 */
#ifndef TESTS_FUZZ_FAKE_FILES_H
#define TESTS_FUZZ_FAKE_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Files may include each other, so fopen() fails after this many calls for one input. */
#define FAKE_FILES_MAX_OPENS 100

void fake_files_begin(const uint8_t *data, size_t size);
void fake_files_end(void);

/* Returns the file's text, up to its first NUL, or NULL if there is no such file. */
const char *fake_files_text(const char *path);

/* Creates or replaces a file, with a copy of `text`. */
void fake_files_write(const char *path, const char *text);

/* Returns whether fopen() has failed because of FAKE_FILES_MAX_OPENS. */
bool fake_files_exhausted(void);

#endif
