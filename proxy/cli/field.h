/*
 * Reads members of the daemon's JSON replies. A member that is absent or has the wrong type reads
 * as "", 0 or false, and `object` may be NULL. Any thread may call these functions.
 */
#ifndef PROXY_CLI_FIELD_H
#define PROXY_CLI_FIELD_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "proxy/lib/escape.h"

/*
 * field_string() and field_text() may return any characters, so escape their results to print them.
 * Only field_string() returns NULL for an absent member.
 */
static inline const char *
field_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline const char *
field_text(const json_t *object, const char *key)
{
	const char *text = field_string(object, key);

	return text != NULL ? text : "";
}

/* Reads text that the daemon has escaped, or `fallback` if it is absent or unsafe to print. */
static inline const char *
field_printable_or(const json_t *object, const char *key, const char *fallback)
{
	const char *text = field_string(object, key);

	return text != NULL && escape_is_printable(text) ? text : fallback;
}

static inline const char *
field_printable(const json_t *object, const char *key)
{
	return field_printable_or(object, key, "");
}

/* Prints text in which the daemon has escaped the names, without doubling their backslashes. */
static inline void
field_print_escaped(const char *text, FILE *out)
{
	fputs(escape_is_printable(text) ? text : ESCAPED(text), out);
}

static inline double
field_number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static inline json_int_t
field_integer(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline uint64_t
field_count(const json_t *object, const char *key)
{
	return (uint64_t)field_integer(object, key);
}

static inline bool
field_is_true(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline bool
field_state_is(const json_t *object, const char *state)
{
	return strcmp(field_text(object, "state"), state) == 0;
}

#endif
