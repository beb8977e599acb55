/* Tests the comparison of export identities, and the votes on them. */
#include "tests/unit/nfs/check.h"

#include "proxy/core/identity.h"

static const struct identity a = { { 1, "a" }, 1, 2, "" }, b = { { 1, "b" }, 1, 2, "" };

static void
the_first_difference_is_named(void **state)
{
	(void)state;
	assert_null(identity_difference(&a, &(struct identity){ { 1, "a unused" }, 1, 2, "" }));
	assert_string_equal(identity_difference(&a, &b), "root handle");
	assert_string_equal(identity_difference(&a, &(struct identity){ { 1, "a" }, 9, 9, "" }),
			    "fsid");
	assert_string_equal(identity_difference(&a, &(struct identity){ { 1, "a" }, 1, 9, "" }),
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

static const struct identity x = { { 1, "x" }, 1, 2, "" }, y = { { 1, "y" }, 1, 2, "" };

/* clang-format off */
#define SILENT(trust) { TRUST_##trust, ROOT_UNKNOWN, NULL, false }
#define SAME(recent) { TRUST_CONFIRMED, ROOT_SAME, NULL, recent }
#define SHOWS(trust, identity) { TRUST_##trust, ROOT_DIFFERENT, &(identity), true }
#define GONE(trust) { TRUST_##trust, ROOT_NO_EXPORT, NULL, true }
/* clang-format on */

static void
only_addresses_that_had_the_export_can_change_its_identity(void **state)
{
	static const struct {
		struct identity_vote votes[2];
		bool wait_for_silent;
		enum identity_status status;
		const struct identity *new_identity;
	} rows[] = {
		{ { SHOWS(CONFIRMED, x), SAME(true) }, true, IDENTITY_UNCHANGED, NULL },
		{ { SHOWS(CONFIRMED, x), SAME(false) }, false, IDENTITY_PENDING, NULL },
		{ { SHOWS(CONFIRMED, x), SILENT(CONFIRMED) }, true, IDENTITY_PENDING, NULL },
		{ { SHOWS(CONFIRMED, x), SILENT(CONFIRMED) }, false, IDENTITY_CHANGED, &x },
		{ { SHOWS(CONFIRMED, x), SHOWS(CONFIRMED, y) }, true, IDENTITY_CHANGED, &x },
		{ { SHOWS(NONE, x), SHOWS(CONFIRMED, y) }, true, IDENTITY_CHANGED, &y },
		{ { SHOWS(NONE, x), SILENT(CONFIRMED) }, false, IDENTITY_UNPROVEN, NULL },
		{ { SHOWS(NONE, x), GONE(NONE) }, false, IDENTITY_UNPROVEN, NULL },
		{ { SHOWS(DIFFERED, x), SILENT(CONFIRMED) }, false, IDENTITY_UNPROVEN, NULL },
		{ { SHOWS(DIFFERED, x), GONE(CONFIRMED) }, false, IDENTITY_WITHDRAWN, NULL },
		{ { SHOWS(DIFFERED, x), SILENT(NONE) }, false, IDENTITY_CHANGED, &x },
		{ { SHOWS(WITHDREW, x), GONE(CONFIRMED) }, true, IDENTITY_CHANGED, &x },
		{ { GONE(WITHDREW), SILENT(CONFIRMED) }, false, IDENTITY_UNPROVEN, NULL },
		{ { GONE(CONFIRMED), SILENT(CONFIRMED) }, false, IDENTITY_WITHDRAWN, NULL },
		{ { SHOWS(PRESUMED, x), SHOWS(PRESUMED, x) }, true, IDENTITY_CHANGED, &x },
		{ { SHOWS(PRESUMED, x), SHOWS(PRESUMED, y) }, false, IDENTITY_UNPROVEN, NULL },
		{ { SHOWS(PRESUMED, x), SILENT(PRESUMED) }, false, IDENTITY_UNPROVEN, NULL },
		{ { SHOWS(NONE, y), SHOWS(PRESUMED, x) }, false, IDENTITY_CHANGED, &x },
		{ { GONE(PRESUMED), SILENT(PRESUMED) }, false, IDENTITY_UNPROVEN, NULL },
		{ { GONE(PRESUMED), GONE(PRESUMED) }, true, IDENTITY_WITHDRAWN, NULL },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		const struct identity *new_identity = NULL;
		enum identity_status status =
			identity_decide(rows[i].votes, 2, rows[i].wait_for_silent, &new_identity);

		if (status != rows[i].status ||
		    (status == IDENTITY_CHANGED && new_identity != rows[i].new_identity))
			fail_msg("row %zu gives %d", i, status);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_difference_is_named),
		cmocka_unit_test(the_majority_wins_once_it_is_sure),
		cmocka_unit_test(only_addresses_that_had_the_export_can_change_its_identity),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
