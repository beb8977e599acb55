/* Tests the escaping of arbitrary bytes for terminals and logs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "proxy/lib/escape.h"

static void
only_printable_text_passes(void **state)
{
	char out[ESCAPE_SIZE(3)];

	(void)state;
	assert_string_equal(ESCAPED("/données/数据 %s"), "/données/数据 %s");
	assert_string_equal(ESCAPED("\x1b[0m\n\\"), "\\x1b[0m\\x0a\\\\");
	assert_string_equal(ESCAPED("\xc2\x9b"), "\\xc2\\x9b");
	assert_string_equal(ESCAPED("\xe2\x80\x8f"), "\\xe2\\x80\\x8f");
	assert_string_equal(ESCAPED("\xc0\xaf"), "\\xc0\\xaf");
	assert_string_equal(escape_bytes(out, sizeof(out), "\0\xe6\x95\xb0", 3), "\\x00\\xe6\\x95");
}

static void
truncation_is_marked_and_splits_no_character(void **state)
{
	char out[9];

	(void)state;
	assert_string_equal(escape_string(out, sizeof(out), "数据数据"), "数...");
}

static void
escaping_can_be_undone(void **state)
{
	static const char *const refused[] = { "\\", "\\x4", "\\x00", "\\n", "12345678" };
	char bytes[256] = "", escaped[ESCAPE_SIZE(256)], back[256];

	(void)state;
	for (int i = 1; i < 256; i++)
		bytes[i - 1] = (char)i;
	assert_true(
		escape_undo(back, sizeof(back), escape_string(escaped, sizeof(escaped), bytes)));
	assert_string_equal(back, bytes);
	for (size_t i = 0; i < sizeof(refused) / sizeof(refused[0]); i++)
		assert_false(escape_undo(back, 8, refused[i]));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(escaping_can_be_undone),
		cmocka_unit_test(only_printable_text_passes),
		cmocka_unit_test(truncation_is_marked_and_splits_no_character),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
