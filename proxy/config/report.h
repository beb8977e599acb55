/* Gathers what is wrong with a conf file, to be told all at once. One thread for each report. */
#ifndef PROXY_CONFIG_REPORT_H
#define PROXY_CONFIG_REPORT_H

#include <stdbool.h>
#include <stddef.h>

/* More than this, and it is some other kind of file. */
#define REPORT_MAX_ERRORS 100

struct report {
	const char *file;
	size_t count;
	struct report_error {
		unsigned line;
		char *message;
	} errors[REPORT_MAX_ERRORS];
};

/* Line 0 stands for the whole file. Returns false, for a parser to return in turn. */
bool report_error(struct report *report, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
bool report_no_memory(struct report *report);

/* Returns the errors in the order of their lines, for the caller to free, or NULL for none. */
char *report_finish(struct report *report);

#endif
