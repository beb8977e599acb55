/*
 * Makes arbitrary bytes safe to show on a terminal or in a log. Printable UTF-8 stays as it is; a
 * backslash is doubled, and any other byte becomes \xNN. Any thread.
 */
#ifndef PROXY_LIB_ESCAPE_H
#define PROXY_LIB_ESCAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Room for this many bytes, whatever they are. */
#define ESCAPE_SIZE(length) (4 * (length) + sizeof("..."))

/* Returns out, which ends in "..." if it was too small. Its size is at least ESCAPE_SIZE(0). */
const char *escape_bytes(char *out, size_t size, const void *bytes, size_t length);
const char *escape_string(char *out, size_t size, const char *string);

/* For an argument of a message. The result lasts until the end of the enclosing block. */
#define ESCAPED(string) escape_string((char[ESCAPED_SIZE]){ 0 }, ESCAPED_SIZE, (string))
#define ESCAPED_SIZE ((size_t)256)

/* Gives the string back. Returns false if it does not fit, holds a NUL or is not ours. */
bool escape_undo(char *out, size_t size, const char *escaped);

/* Whether the string is valid UTF-8 with no control or invisible character. */
bool escape_is_printable(const char *string);

#endif
