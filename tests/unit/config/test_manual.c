/* Holds the key references to the tables of settings. A failure prints the text to put there. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "proxy/config/settings.h"

#define DOC_DIR SOURCE_DIR "/doc"

struct manual_page {
	const char *file;
	const char *before, *after; /* around a whole list, so that it can hold no other key */
	const char *row[4];         /* around the key, the default and the help */
};

/* Lines may be wrapped anywhere. */
static char *
unwrap(char *text)
{
	for (char *end = text; (end = strchr(end, '\n')) != NULL;)
		*end = ' ';
	return text;
}

static void
expect_list(const struct manual_page *page, const char *text, const struct section_kind *kind)
{
	char *list, *flat;
	size_t size;
	FILE *out = open_memstream(&list, &size);

	fputs(page->before, out);
	for (const struct config_setting *setting = kind->settings; setting->key != NULL; setting++)
		fprintf(out, "%s%s%s%s%s%s%s", page->row[0], setting->key, page->row[1],
			setting->default_value, page->row[2], setting->help, page->row[3]);
	fputs(page->after, out);
	fclose(out);
	flat = unwrap(strdup(list));
	if (strstr(text, flat) == NULL) {
		fputs(list, stderr);
		fail_msg("%s must list [%s] as above", page->file, kind->name);
	}
	free(flat);
	free(list);
}

static void
expect_lists(const struct manual_page *page)
{
	FILE *in = fopen(page->file, "r");
	char *text = NULL;
	size_t size = 0;

	assert_non_null(in);
	assert_true(getdelim(&text, &size, '\0', in) > 0);
	fclose(in);
	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++)
		expect_list(page, unwrap(text), kind);
	free(text);
}

static void
the_manual_lists_every_key(void **state)
{
	(void)state;
	expect_lists(&(struct manual_page){
		DOC_DIR "/configuration.md", "|---|\n", "\n", { "| `", "` | ", " | ", " |\n" } });
}

static void
the_man_page_lists_every_key(void **state)
{
	(void)state;
	expect_lists(&(struct manual_page){ DOC_DIR "/nfsplus.conf.5",
					    ".Bl -tag -width Ds\n",
					    ".El\n",
					    { ".It Ic ", " Pq ", "\n", "\n" } });
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_manual_lists_every_key),
		cmocka_unit_test(the_man_page_lists_every_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
