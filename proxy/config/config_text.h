/* Gets a conf file's text, however an editor saved it. Any thread; reading may wait on a disk. */
#ifndef PROXY_CONFIG_CONFIG_TEXT_H
#define PROXY_CONFIG_CONFIG_TEXT_H

#include <stddef.h>

#include "proxy/config/config_errors.h"

/* Both return what the caller frees, or NULL once they have reported why not. */

/* The bytes of report->file, of which it reads at most one more than CONFIG_MAX_BYTES. */
char *config_text_read(struct config_errors *errors, size_t *size);

/* Those bytes as a UTF-8 string with no byte order mark, whose lines end in "\n". */
char *config_text_decode(struct config_errors *errors, const char *bytes, size_t size);

#endif
