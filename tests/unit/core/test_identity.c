#include "tests/unit/nfs/check.h"

#include "proxy/core/identity.h"

static const struct identity a = { { 1, "a" }, 1, 2 }, b = { { 1, "b" }, 1, 2 };

static void
the_first_difference_is_named(void **state)
{
	(void)state;
	assert_null(identity_difference(&a, &(struct identity){ { 1, "a unused" }, 1, 2 }));
	assert_string_equal(identity_difference(&a, &b), "root handle");
	assert_string_equal(identity_difference(&a, &(struct identity){ { 1, "a" }, 9, 9 }),
			    "fsid");
	assert_string_equal(identity_difference(&a, &(struct identity){ { 1, "a" }, 1, 9 }),
			    "root file id");
}

static void
the_majority_wins_once_it_is_sure(void **state)
{
	static const struct {
		const struct identity *found[3];
		size_t pending;
		const struct identity *winner;
	} rows[] = {
		{ { NULL, NULL, NULL }, 0, NULL }, { { &a, NULL, NULL }, 2, NULL },
		{ { &a, NULL, NULL }, 1, NULL },   { { NULL, &a, NULL }, 0, &a },
		{ { &a, &a, NULL }, 1, &a },       { { &a, &b, NULL }, 1, NULL },
		{ { &b, &a, NULL }, 0, &b },       { { &b, &a, &a }, 0, &a },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		assert_ptr_equal(identity_elect(rows[i].found, 3, rows[i].pending), rows[i].winner);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_difference_is_named),
		cmocka_unit_test(the_majority_wins_once_it_is_sure),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
