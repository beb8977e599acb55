/*
 * Prints a page of the manual with its generated lists brought up to date. `make update-docs` runs
 * it, and `make check` fails if a page differs from its output.
 *
 * A list stands between two comment lines, "BEGIN GENERATED name" and "END GENERATED". Its name is
 * "metrics", or a kind of section of the conf file, such as "export".
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/config/settings.h"
#include "proxy/metrics/metric_families.h"

#define BEGIN_MARK "BEGIN GENERATED "
#define END_MARK "END GENERATED"

static void
print_settings_markdown(const struct config_setting *setting)
{
	puts("| Key | Default | Meaning |\n|---|---|---|");
	for (; setting->key != NULL; setting++)
		printf("| `%s` | %s | %s |\n", setting->key, setting->default_value, setting->help);
}

static void
print_settings_mdoc(const struct config_setting *setting)
{
	puts(".Bl -tag -width Ds");
	for (; setting->key != NULL; setting++) {
		const char *text = setting->help, *end;

		printf(".It Ic %s Pq %s\n", setting->key, setting->default_value);
		/* mdoc wants each sentence on a line of its own. */
		for (; (end = strstr(text, ". ")) != NULL; text = end + 2)
			printf("%.*s.\n", (int)(end - text), text);
		puts(text);
	}
	puts(".El");
}

/* Prints the labels of `scope`, and returns the separator that the next label needs. */
static const char *
print_labels(const struct metric_scope *scope, const char *separator)
{
	for (size_t i = 0; scope != NULL && i < METRIC_SCOPE_MAX_LABELS; i++) {
		if (scope->labels[i].name != NULL) {
			printf("%s%s", separator, scope->labels[i].name);
			separator = ", ";
		}
	}
	return separator;
}

static void
print_metrics(void)
{
	static const char *const types[] = { [METRIC_COUNTER] = "counter",
					     [METRIC_GAUGE] = "gauge",
					     [METRIC_HISTOGRAM] = "histogram" };

	puts("| Metric | Type | Labels | Meaning |\n|---|---|---|---|");
	for (const struct metric_family *family = metric_families; family->name != NULL; family++) {
		const struct metric_scope *scope = family->scope;
		const char *separator;

		printf("| `%s` | %s | ", family->name, types[family->type]);
		separator = print_labels(scope != NULL ? scope->parent : NULL, "");
		separator = print_labels(scope, separator);
		if (family->label != NULL)
			printf("%s%s", separator, family->label);
		printf(" | %s |\n", family->help);
	}
}

int
main(int argc, char **argv)
{
	size_t size = 0, sections = 0;
	bool in_list = false;
	char *line = NULL;
	FILE *page;

	if (argc != 2)
		errx(1, "usage: generate_reference PAGE");
	if ((page = fopen(argv[1], "r")) == NULL)
		err(1, "%s", argv[1]);

	while (getline(&line, &size, page) > 0) {
		const struct section_kind *kind;
		char *name = strstr(line, BEGIN_MARK);

		if (in_list && strstr(line, END_MARK) == NULL)
			continue;
		fputs(line, stdout);
		if (!(in_list = name != NULL))
			continue;
		name += strlen(BEGIN_MARK);
		name[strcspn(name, " \n")] = '\0';
		if (strcmp(name, "metrics") == 0) {
			print_metrics();
			continue;
		}
		if ((kind = settings_find_kind(name)) == NULL)
			errx(1, "%s: there is no list \"%s\"", argv[1], name);
		(line[0] == '.' ? print_settings_mdoc : print_settings_markdown)(kind->settings);
		sections++;
	}
	free(line);
	fclose(page);

	if (in_list)
		errx(1, "%s: \"" END_MARK "\" is missing", argv[1]);
	for (size_t i = 0; sections > 0 && settings_section_kinds[i].name != NULL; i++)
		if (i >= sections)
			errx(1, "%s needs a list for each kind of section", argv[1]);
	if (fflush(stdout) != 0)
		err(1, "standard output");
	return 0;
}
