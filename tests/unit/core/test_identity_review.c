#include "tests/unit/nfs/check.h"

#include "proxy/core/identity_review.h"

static const struct identity x = { { 1, "x" }, 1, 2 }, y = { { 1, "y" }, 1, 2 };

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
		cmocka_unit_test(only_addresses_that_had_the_export_can_change_its_identity),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
