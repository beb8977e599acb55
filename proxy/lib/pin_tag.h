/* What a pin may be called. No tag can be taken for a path or an option. Pure. */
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
