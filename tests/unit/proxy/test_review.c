#include "tests/unit/nfs/check.h"

#include "proxy/link/review.h"

static const struct identity x = { { 1, "x" }, 1, 2 }, y = { { 1, "y" }, 1, 2 };

/* clang-format off */
#define SILENT(standing) { STANDING_##standing, SIGHTING_NONE, NULL, false }
#define SAME(recent) { STANDING_CONFIRMED, SIGHTING_SAME, NULL, recent }
#define SHOWS(standing, identity) { STANDING_##standing, SIGHTING_OTHER, &(identity), true }
#define GONE(standing) { STANDING_##standing, SIGHTING_NO_EXPORT, NULL, true }
/* clang-format on */

static void
only_addresses_that_had_the_export_speak_for_it(void **state)
{
	static const struct {
		struct witness witnesses[2];
		bool patient;
		enum review review;
		const struct identity *successor;
	} rows[] = {
		{ { SHOWS(CONFIRMED, x), SAME(true) }, true, REVIEW_UNCHANGED, NULL },
		{ { SHOWS(CONFIRMED, x), SAME(false) }, false, REVIEW_PENDING, NULL },
		{ { SHOWS(CONFIRMED, x), SILENT(CONFIRMED) }, true, REVIEW_PENDING, NULL },
		{ { SHOWS(CONFIRMED, x), SILENT(CONFIRMED) }, false, REVIEW_CHANGED, &x },
		{ { SHOWS(CONFIRMED, x), SHOWS(CONFIRMED, y) }, true, REVIEW_CHANGED, &x },
		{ { SHOWS(NONE, x), SHOWS(CONFIRMED, y) }, true, REVIEW_CHANGED, &y },
		{ { SHOWS(NONE, x), SILENT(CONFIRMED) }, false, REVIEW_UNPROVEN, NULL },
		{ { SHOWS(NONE, x), GONE(NONE) }, false, REVIEW_UNPROVEN, NULL },
		{ { SHOWS(DIFFERED, x), SILENT(CONFIRMED) }, false, REVIEW_UNPROVEN, NULL },
		{ { SHOWS(DIFFERED, x), GONE(CONFIRMED) }, false, REVIEW_WITHDRAWN, NULL },
		{ { SHOWS(DIFFERED, x), SILENT(NONE) }, false, REVIEW_CHANGED, &x },
		{ { SHOWS(WITHDREW, x), GONE(CONFIRMED) }, true, REVIEW_CHANGED, &x },
		{ { GONE(WITHDREW), SILENT(CONFIRMED) }, false, REVIEW_UNPROVEN, NULL },
		{ { GONE(CONFIRMED), SILENT(CONFIRMED) }, false, REVIEW_WITHDRAWN, NULL },
		{ { SHOWS(PRESUMED, x), SHOWS(PRESUMED, x) }, true, REVIEW_CHANGED, &x },
		{ { SHOWS(PRESUMED, x), SHOWS(PRESUMED, y) }, false, REVIEW_UNPROVEN, NULL },
		{ { SHOWS(PRESUMED, x), SILENT(PRESUMED) }, false, REVIEW_UNPROVEN, NULL },
		{ { SHOWS(NONE, y), SHOWS(PRESUMED, x) }, false, REVIEW_CHANGED, &x },
		{ { GONE(PRESUMED), SILENT(PRESUMED) }, false, REVIEW_UNPROVEN, NULL },
		{ { GONE(PRESUMED), GONE(PRESUMED) }, true, REVIEW_WITHDRAWN, NULL },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		const struct identity *successor = NULL;
		enum review review =
			review_identity(rows[i].witnesses, 2, rows[i].patient, &successor);

		if (review != rows[i].review ||
		    (review == REVIEW_CHANGED && successor != rows[i].successor))
			fail_msg("row %zu gives %d", i, review);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_addresses_that_had_the_export_speak_for_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
