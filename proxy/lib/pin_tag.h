/*
 * The syntax of a pin's tag, which the daemon and the command line both check. No valid tag can be
 * mistaken for a path or an option. Any thread may check one.
 */
#ifndef PROXY_LIB_PIN_TAG_H
#define PROXY_LIB_PIN_TAG_H

#include <stdbool.h>
#include <string.h>

#define PIN_TAG_SIZE 65
#define PIN_TAG_RULE "1 to 64 letters, digits and ._-+:@=, beginning with a letter or digit"

#define PIN_TAG_ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static inline bool
pin_tag_is_valid(const char *tag)
{
	size_t size = strspn(tag, PIN_TAG_ALNUM "._-+:@=");

	return strspn(tag, PIN_TAG_ALNUM) > 0 && size < PIN_TAG_SIZE && tag[size] == '\0';
}

#endif
