/*
 * Collects the errors in a conf file, so that they can all be reported at once. Only one thread at
 * a time may use a struct config_errors.
 */
#ifndef PROXY_CONFIG_CONFIG_ERRORS_H
#define PROXY_CONFIG_CONFIG_ERRORS_H

#include <stdbool.h>
#include <stddef.h>

/* Further errors are only counted. With this many, the file is probably not a conf file at all. */
#define CONFIG_ERRORS_MAX 100

/* To start a list, set `file` and zero the other fields. */
struct config_errors {
	const char *file;
	size_t count;
	struct config_error {
		unsigned line;
		char *message;
	} items[CONFIG_ERRORS_MAX];

	/* These are the parsers' warnings about single values, for validate_config(). */
	char *warnings[CONFIG_ERRORS_MAX];
	size_t warning_count;
};

/*
 * Records an error. Line 0 stands for the whole file. Always returns false, so that a parser can
 * return the result.
 */
bool config_errors_add(struct config_errors *errors, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
bool config_errors_no_memory(struct config_errors *errors);

void config_errors_warn(struct config_errors *errors, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * Returns the errors as text, ordered by line, and empties the list. The caller frees the text.
 * Returns NULL if there are no errors.
 */
char *config_errors_finish(struct config_errors *errors);

#endif
