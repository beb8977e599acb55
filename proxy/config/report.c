#include "proxy/config/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/base/plural.h"
#include "proxy/config/escape.h"

bool
report_error(struct report *report, unsigned line, const char *format, ...)
{
	size_t at = report->count++;
	va_list arguments;
	char *message;

	if (at >= REPORT_MAX_ERRORS)
		return false;
	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		message = NULL;
	va_end(arguments);

	/* What a section lacks is known only at its end, but is told at its header. */
	for (; at > 0 && report->errors[at - 1].line > line; at--)
		report->errors[at] = report->errors[at - 1];
	report->errors[at] = (struct report_error){ line, message };
	return false;
}

bool
report_no_memory(struct report *report)
{
	return report_error(report, 0, "out of memory");
}

static void
print_errors(const struct report *report, FILE *out)
{
	for (size_t i = 0; i < report->count && i < REPORT_MAX_ERRORS; i++) {
		const struct report_error *error = &report->errors[i];

		fputs(ESCAPED(report->file), out);
		if (error->line != 0)
			fprintf(out, ":%u", error->line);
		fprintf(out, ": %s\n", error->message != NULL ? error->message : "out of memory");
	}
	if (report->count > REPORT_MAX_ERRORS)
		fprintf(out, "%s: and %zu more error%s\n", ESCAPED(report->file),
			report->count - REPORT_MAX_ERRORS,
			plural(report->count - REPORT_MAX_ERRORS));
}

char *
report_finish(struct report *report)
{
	char *text = NULL;
	size_t size;
	FILE *out;

	if (report->count > 0 && (out = open_memstream(&text, &size)) != NULL) {
		print_errors(report, out);
		fclose(out);
	}
	for (size_t i = 0; i < report->count && i < REPORT_MAX_ERRORS; i++)
		free(report->errors[i].message);
	report->count = 0;
	return text;
}
