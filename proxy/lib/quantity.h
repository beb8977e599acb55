/*
 * Parses and prints numbers with units, such as "1.5G" and "200 ms", independently of the locale.
 * Any thread may call these functions.
 */
#ifndef PROXY_LIB_QUANTITY_H
#define PROXY_LIB_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

#define QUANTITY_TEXT_SIZE 32

#define QUANTITY_MILLISECOND UINT64_C(1000000)
#define QUANTITY_SECOND (1000 * QUANTITY_MILLISECOND)
#define QUANTITY_PERCENT UINT64_C(1000000)
#define QUANTITY_WHOLE (100 * QUANTITY_PERCENT)

enum quantity_kind {
	QUANTITY_COUNT,
	QUANTITY_SIZE,  /* in bytes */
	QUANTITY_TIME,  /* in nanoseconds */
	QUANTITY_SHARE, /* in millionths of a percent */
};

/*
 * Returns false if `text` is not a quantity of this kind. A value that overflows becomes
 * UINT64_MAX, so that the caller's range check refuses it.
 */
bool quantity_parse(enum quantity_kind kind, const char *text, uint64_t *value);

/* Writes `value` exactly, in the largest unit that divides it, and returns `text`. */
const char *quantity_format(enum quantity_kind kind, uint64_t value, char text[QUANTITY_TEXT_SIZE]);

#endif
