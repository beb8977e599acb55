/* Gives the plural ending of a noun, as in printf("%u file%s", count, plural(count)). */
#ifndef PROXY_LIB_PLURAL_H
#define PROXY_LIB_PLURAL_H

#include <stdint.h>

static inline const char *
plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

#endif
