/* Members of the daemon's replies. One that is absent or of another type is empty, or 0. Pure. */
#ifndef PROXY_CLI_FIELD_H
#define PROXY_CLI_FIELD_H

#include <jansson.h>
#include <stdint.h>

#include "proxy/lib/escape.h"

/* It may hold any characters. */
static inline const char *
field_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL ? text : "";
}

/* For text that the daemon has escaped. What is not safe to print counts as absent. */
static inline const char *
field_printable_or(const json_t *object, const char *key, const char *fallback)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL && escape_is_printable(text) ? text : fallback;
}

static inline const char *
field_printable(const json_t *object, const char *key)
{
	return field_printable_or(object, key, "");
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
