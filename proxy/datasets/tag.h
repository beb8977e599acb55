/* What a pin may be called. No tag can be taken for a path or an option. Pure. */
#ifndef PROXY_DATASETS_TAG_H
#define PROXY_DATASETS_TAG_H

#include <stdbool.h>
#include <string.h>

#define TAG_SIZE 65
#define TAG_RULE "1 to 64 letters, digits and ._-+:@=, beginning with a letter or digit"

#define TAG_INITIALS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static inline bool
tag_is_valid(const char *tag)
{
	size_t size = strspn(tag, TAG_INITIALS "._-+:@=");

	return strspn(tag, TAG_INITIALS) > 0 && size < TAG_SIZE && tag[size] == '\0';
}

#endif
