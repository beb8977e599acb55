/*
 * Takes the place of the log in a target that is linked with --wrap=log_at. Nothing is printed, as
 * nearly every input is damaged, but each message must be safe to print.
 */
#ifndef TESTS_FUZZ_CHECKED_LOG_H
#define TESTS_FUZZ_CHECKED_LOG_H

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"

static unsigned logged_count;

void __wrap_log_at(enum log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

void
__wrap_log_at(enum log_level level, const char *format, ...)
{
	va_list arguments;
	char *message;
	int size;

	(void)level;
	va_start(arguments, format);
	size = vasprintf(&message, format, arguments);
	va_end(arguments);
	assert(size > 0 && escape_is_printable(message));
	free(message);
	logged_count++;
}

#endif
