/* Tests how an error message that does not fit is cut. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "proxy/lib/errmsg.h"
#include "proxy/lib/escape.h"

#define MAX_LENGTH ((int)sizeof((struct errmsg){ 0 }.text) - 1)

/* These are characters of 2, 3 and 4 bytes. */
#define TAIL "\xc3\xa9\xe2\x82\xac\xf0\x9f\x93\x81"
#define TAIL_LENGTH ((int)sizeof(TAIL) - 1)

/* jansson refuses a string that ends inside a character. */
static void
long_message_is_cut_between_characters(void **state)
{
	struct errmsg errmsg;

	(void)state;
	for (int spaces = MAX_LENGTH - TAIL_LENGTH + 1; spaces <= MAX_LENGTH; spaces++) {
		errmsg_set(&errmsg, "%*s%s", spaces, "", TAIL);
		assert_true(escape_is_printable(errmsg.text));
		assert_in_range(strlen(errmsg.text), MAX_LENGTH - 3, MAX_LENGTH);
	}
}

static void
message_that_just_fits_stays_whole(void **state)
{
	struct errmsg errmsg;

	(void)state;
	errmsg_set(&errmsg, "%*s%s", MAX_LENGTH - TAIL_LENGTH, "", TAIL);
	assert_string_equal(errmsg.text + MAX_LENGTH - TAIL_LENGTH, TAIL);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(long_message_is_cut_between_characters),
		cmocka_unit_test(message_that_just_fits_stays_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
