#include "proxy/doctor/findings.h"

#include <assert.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/cli/field.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"

#define TEXT_SIZE 4096

static const char *const level_names[FINDING_LEVEL_COUNT] = { "ok", "skipped", "note", "warning",
							      "problem" };

void
findings_set_subject(struct findings *findings, const char *check, const char *subject)
{
	findings->check = check;
	findings->subject = subject;
	findings->subject_has_findings = false;
}

static bool
is_duplicate(struct findings *findings, const json_t *finding)
{
	char *key = must(json_dumps(finding, JSON_COMPACT));
	bool duplicate = json_object_get(findings->seen, key) != NULL;

	json_object_set_new(findings->seen, key, json_true());
	free(key);
	return duplicate;
}

void
findings_add(struct findings *findings, enum finding_level level, const char *format, ...)
{
	char text[TEXT_SIZE], subject[ESCAPE_SIZE(PATH_MAX)], *fix;
	va_list arguments;
	json_t *finding;

	assert((level == FINDING_OK) == (strchr(format, '\n') == NULL));
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if ((fix = strchr(text, '\n')) != NULL)
		*fix++ = '\0';
	if (findings->list == NULL) {
		findings->list = must(json_array());
		findings->seen = must(json_object());
	}
	finding = must(json_pack("{s:s, s:s, s:s, s:s, s:s?}", "level", level_names[level], "check",
				 findings->check, "subject",
				 escape_string(subject, sizeof(subject), findings->subject), "text",
				 text, "mend", fix));
	findings->subject_has_findings = true;
	if (!is_duplicate(findings, finding)) {
		json_array_append(findings->list, finding);
		findings->counts[level]++;
	}
	json_decref(finding);
}

void
findings_add_message(struct findings *findings, enum finding_level level, const char *message,
		     const char *default_fix)
{
	const char *text = escape_is_printable(message) ? message : ESCAPED(message);
	const char *fix = strrchr(text, ';');

	if (fix != NULL && fix[1] == ' ')
		findings_add(findings, level, "%.*s\n%s", (int)(fix - text), text, fix + 2);
	else
		findings_add(findings, level, "%s\n%s", text, default_fix);
}

/* The worst findings are printed last, so that they stay on the screen. */
void
findings_print(const struct findings *findings, FILE *out)
{
	const unsigned *counts = findings->counts;
	const json_t *finding;
	size_t i;

	for (enum finding_level level = FINDING_OK; level < FINDING_LEVEL_COUNT; level++) {
		json_array_foreach(findings->list, i, finding) {
			if (strcmp(field_string(finding, "level"), level_names[level]) != 0)
				continue;
			fprintf(out, "%-7s  %-12s  %s: %s\n", level_names[level],
				field_string(finding, "check"), field_string(finding, "subject"),
				field_string(finding, "text"));
			if (field_string(finding, "mend") != NULL)
				fprintf(out, "%21s  %s\n", "->", field_string(finding, "mend"));
		}
	}
	fprintf(out, "\n%u problem%s, %u warning%s, %u note%s, %u skipped\n",
		counts[FINDING_PROBLEM], plural(counts[FINDING_PROBLEM]), counts[FINDING_WARNING],
		plural(counts[FINDING_WARNING]), counts[FINDING_NOTE], plural(counts[FINDING_NOTE]),
		counts[FINDING_SKIPPED]);
}

json_t *
findings_json(const struct findings *findings)
{
	json_t *counts = must(json_object());

	for (enum finding_level level = FINDING_OK; level < FINDING_LEVEL_COUNT; level++)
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
