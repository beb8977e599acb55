/*
 * Reads a conf file and converts it to UTF-8 text. Any thread may call these functions, but
 * config_text_read() can block on a disk.
 */
#ifndef PROXY_CONFIG_CONFIG_TEXT_H
#define PROXY_CONFIG_CONFIG_TEXT_H

#include <stddef.h>

#include "proxy/config/config_errors.h"

/* Both functions return a buffer that the caller frees, or NULL after adding to `errors`. */

/*
 * Reads errors->file. It stops after CONFIG_MAX_BYTES + 1 bytes, which is enough for
 * config_text_decode() to see that the file is too large.
 */
char *config_text_read(struct config_errors *errors, size_t *size);

/*
 * Converts the bytes to a UTF-8 string whose lines end in "\n". A byte order mark at the start
 * declares the encoding, UTF-8 or UTF-16, and is removed. Without a mark, the bytes are UTF-8.
 */
char *config_text_decode(struct config_errors *errors, const char *bytes, size_t size);

#endif
