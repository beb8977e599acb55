#include "proxy/doctor/findings.h"

#include <assert.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/base/plural.h"
#include "proxy/config/escape.h"

#define TEXT_SIZE 4096

static const char *const level_names[LEVEL_COUNT] = { "ok", "skipped", "note", "warning",
						      "problem" };

void
findings_about(struct findings *findings, const char *check, const char *subject)
{
	findings->check = check;
	findings->subject = subject;
}

static bool
is_repeat(struct findings *findings, const json_t *finding)
{
	char *key = must(json_dumps(finding, JSON_COMPACT));
	bool repeat = json_object_get(findings->seen, key) != NULL;

	json_object_set_new(findings->seen, key, json_true());
	free(key);
	return repeat;
}

void
findings_add(struct findings *findings, enum level level, const char *format, ...)
{
	char text[TEXT_SIZE], subject[ESCAPE_SIZE(PATH_MAX)], *mend;
	va_list arguments;
	json_t *finding;

	assert((level == LEVEL_OK) == (strchr(format, '\n') == NULL));
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if ((mend = strchr(text, '\n')) != NULL)
		*mend++ = '\0';
	if (findings->list == NULL) {
		findings->list = must(json_array());
		findings->seen = must(json_object());
	}
	finding = must(json_pack("{s:s, s:s, s:s, s:s, s:s?}", "level", level_names[level], "check",
				 findings->check, "subject",
				 escape_string(subject, sizeof(subject), findings->subject), "text",
				 text, "mend", mend));
	if (!is_repeat(findings, finding)) {
		json_array_append(findings->list, finding);
		findings->counts[level]++;
	}
	json_decref(finding);
}

unsigned
findings_remarks(const struct findings *findings)
{
	return (unsigned)json_array_size(findings->list) - findings->counts[LEVEL_OK];
}

static const char *
field(const json_t *finding, const char *key)
{
	return json_string_value(json_object_get(finding, key));
}

/* The worst come last, where they stay on the screen. */
void
findings_print(const struct findings *findings, FILE *out)
{
	const unsigned *counts = findings->counts;
	const json_t *finding;
	size_t i;

	for (enum level level = LEVEL_OK; level < LEVEL_COUNT; level++) {
		json_array_foreach(findings->list, i, finding) {
			if (strcmp(field(finding, "level"), level_names[level]) != 0)
				continue;
			fprintf(out, "%-7s  %-12s  %s: %s\n", level_names[level],
				field(finding, "check"), field(finding, "subject"),
				field(finding, "text"));
			if (field(finding, "mend") != NULL)
				fprintf(out, "%21s  %s\n", "->", field(finding, "mend"));
		}
	}
	fprintf(out, "\n%u problem%s, %u warning%s, %u note%s, %u skipped\n", counts[LEVEL_PROBLEM],
		plural(counts[LEVEL_PROBLEM]), counts[LEVEL_WARNING], plural(counts[LEVEL_WARNING]),
		counts[LEVEL_NOTE], plural(counts[LEVEL_NOTE]), counts[LEVEL_SKIPPED]);
}

json_t *
findings_json(const struct findings *findings)
{
	json_t *counts = must(json_object());

	for (enum level level = LEVEL_OK; level < LEVEL_COUNT; level++)
		json_object_set_new(counts, level_names[level],
				    json_integer(findings->counts[level]));
	return must(json_pack("{s:i, s:o, s:O}", "format", 1, "counts", counts, "findings",
			      findings->list));
}

void
findings_clear(struct findings *findings)
{
	json_decref(findings->list);
	json_decref(findings->seen);
	*findings = (struct findings){ 0 };
}
