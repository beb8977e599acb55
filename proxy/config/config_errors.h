/* Gathers what is wrong with a conf file, to be told all at once. One thread for each report. */
#ifndef PROXY_CONFIG_CONFIG_ERRORS_H
#define PROXY_CONFIG_CONFIG_ERRORS_H

#include <stdbool.h>
#include <stddef.h>

/* More than this, and it is some other kind of file. */
#define CONFIG_ERRORS_MAX 100

struct config_errors {
	const char *file;
	size_t count;
	struct config_error {
		unsigned line;
		char *message;
	} items[CONFIG_ERRORS_MAX];
};

/* Line 0 stands for the whole file. Returns false, for a parser to return in turn. */
bool config_errors_add(struct config_errors *errors, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
bool config_errors_no_memory(struct config_errors *errors);

/* Returns the errors in the order of their lines, for the caller to free, or NULL for none. */
char *config_errors_finish(struct config_errors *errors);

#endif
