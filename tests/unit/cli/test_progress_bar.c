/* Tests the progress bar in each phase, and on narrow terminals. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "proxy/cli/progress_bar.h"

static void
line_shows_progress_and_fits_the_terminal(void **state)
{
	static const struct {
		struct progress_bar bar;
		unsigned columns;
		const char *line;
	} examples[] = {
		{ { 0, 1, false, 1, false }, 80, "listing: 1 item found" },
		{ { 0, 70, false, 1, false }, 80, "listing: 70 items found" },
		{ { 50, 70, false, 2, false }, 80, "50 items  25/s" },
		{ { 100, 400, true, 50, false },
		  72,
		  "[###---------]  25%  100 of 400 items  2/s  2:30 left" },
		{ { 9, 8, true, 1, false }, 60, "100%  9 of 9 items  9/s  0:00 left" },
		{ { 9, 8, true, 1, false }, 13, "100%  9 of 9" },
		{ { 0, 3 << 29, true, 1, true }, 80, "loading 1.5G" },
		{ { 3 << 27, 3 << 29, true, 4, true }, 60, " 25%  384M of 1.5G  96M/s  0:12 left" },
	};
	char line[PROGRESS_BAR_SIZE];

	(void)state;
	for (size_t i = 0; i < sizeof(examples) / sizeof(examples[0]); i++)
		assert_string_equal(
			progress_bar_format(&examples[i].bar, examples[i].columns, line),
			examples[i].line);
}

int
main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		line_shows_progress_and_fits_the_terminal) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
