/* Members of the daemon's replies. One that is absent or of another type is empty, or 0. Pure. */
#ifndef PROXY_CLI_FIELDS_H
#define PROXY_CLI_FIELDS_H

#include <jansson.h>
#include <stdint.h>

#include "proxy/config/escape.h"

/* It may hold any characters. */
static inline const char *
text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL ? text : "";
}

/* For text that the daemon has escaped. What is not safe to print counts as absent. */
static inline const char *
printable_or(const json_t *object, const char *key, const char *otherwise)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL && escape_is_printable(text) ? text : otherwise;
}

static inline const char *
printable_of(const json_t *object, const char *key)
{
	return printable_or(object, key, "");
}

static inline double
number_of(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static inline json_int_t
integer_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline uint64_t
count_of(const json_t *object, const char *key)
{
	return (uint64_t)integer_of(object, key);
}

#endif
