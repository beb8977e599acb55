/*
 * Makes arbitrary bytes safe to show on a terminal or in a log. Printable UTF-8 stays as it is, a
 * backslash is doubled, and any other byte becomes \xNN. Any thread may call these functions.
 */
#ifndef PROXY_LIB_ESCAPE_H
#define PROXY_LIB_ESCAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* A buffer of this size holds the escaped form of any `length` bytes. */
#define ESCAPE_SIZE(length) (4 * (length) + sizeof("..."))

/*
 * These two write the escaped text to `out`, and return `out`. Text that does not fit is cut short
 * and ends in "...". `size` must be at least ESCAPE_SIZE(0).
 */
const char *escape_bytes(char *out, size_t size, const void *bytes, size_t length);
const char *escape_string(char *out, size_t size, const char *string);

/* Escapes a printf argument. The result is valid until the end of the enclosing block. */
#define ESCAPED(string) escape_string((char[ESCAPED_SIZE]){ 0 }, ESCAPED_SIZE, (string))
#define ESCAPED_SIZE ((size_t)256)

/* Reverses escape_string(). Fails on a malformed escape, a NUL, or a result that is too long. */
bool escape_undo(char *out, size_t size, const char *escaped);

/* Returns whether the string is valid UTF-8 with no control or invisible character. */
bool escape_is_printable(const char *string);

#endif
