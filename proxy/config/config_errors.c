#include "proxy/config/config_errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/plural.h"

bool
config_errors_add(struct config_errors *errors, unsigned line, const char *format, ...)
{
	size_t index = errors->count++;
	va_list arguments;
	char *message;

	if (index >= CONFIG_ERRORS_MAX)
		return false;
	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		message = NULL;
	va_end(arguments);

	/*
	 * Keep the list sorted by line. Errors can arrive out of order: a missing key is detected
	 * at the end of its section, but is reported at the header.
	 */
	for (; index > 0 && errors->items[index - 1].line > line; index--)
		errors->items[index] = errors->items[index - 1];
	errors->items[index] = (struct config_error){ line, message };
	return false;
}

bool
config_errors_no_memory(struct config_errors *errors)
{
	return config_errors_add(errors, 0, "out of memory");
}

void
config_errors_warn(struct config_errors *errors, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (errors->warning_count < CONFIG_ERRORS_MAX &&
	    vasprintf(&errors->warnings[errors->warning_count], format, arguments) >= 0)
		errors->warning_count++;
	va_end(arguments);
}

char *
config_errors_finish(struct config_errors *errors)
{
	size_t size, listed = MIN(errors->count, CONFIG_ERRORS_MAX), more = errors->count - listed;
	char *text = NULL;
	FILE *out;

	if (listed > 0 && (out = open_memstream(&text, &size)) != NULL) {
		for (size_t i = 0; i < listed; i++) {
			const struct config_error *error = &errors->items[i];

			fputs(ESCAPED(errors->file), out);
			if (error->line != 0)
				fprintf(out, ":%u", error->line);
			fprintf(out, ": %s\n",
				error->message != NULL ? error->message : "out of memory");
		}
		if (more > 0)
			fprintf(out, "%s: and %zu more error%s\n", ESCAPED(errors->file), more,
				plural(more));
		fclose(out);
	}
	for (size_t i = 0; i < listed; i++)
		free(errors->items[i].message);
	for (size_t i = 0; i < errors->warning_count; i++)
		free(errors->warnings[i]);
	errors->count = errors->warning_count = 0;
	return text;
}
