/* Tests which of several candidate links gets a call. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/router/link_select.h"

#define NOW (100 * SECOND)
#define MB 1000000

static void
adaptive_picks_the_earliest_finish(void **state)
{
	static const struct {
		const char *why;
		struct link_candidate links[2];
		unsigned winners[2]; /* for an even `rotation`, and for an odd one */
	} rows[] = {
		{ "less queued", { { 7, MB, 50e6, NOW, 0 }, { 9, 0, 50e6, NOW, 0 } }, { 9, 9 } },
		{ "a tie", { { 7, 0, 50e6, NOW, 0 }, { 9, 0, 50e6, NOW, 0 } }, { 7, 9 } },
		{ "noise", { { 7, 0, 50e6, NOW, 0 }, { 9, 0, 41e6, NOW, 0 } }, { 7, 9 } },
		{ "none measured", { { 7, 0, 0, 0, 0 }, { 9, MB, 0, 0, 0 } }, { 7, 7 } },
		{ "new counts as best", { { 7, MB, 50e6, NOW, 0 }, { 9, 0, 0, 0, 0 } }, { 9, 9 } },
		{ "fast though busy",
		  { { 7, 8 * MB, 50e6, NOW, 0 }, { 9, 0, 5e6, NOW, 0 } },
		  { 7, 7 } },
		{ "too busy", { { 7, 10 * MB, 50e6, NOW, 0 }, { 9, 0, 5e6, NOW, 0 } }, { 9, 9 } },
		{ "no trial yet",
		  { { 7, MB, 50e6, NOW, 0 }, { 9, 0, 5e6, NOW - 3 * SECOND, 0 } },
		  { 7, 7 } },
		{ "a trial",
		  { { 7, MB, 50e6, NOW, 0 }, { 9, 0, 5e6, NOW - 5 * SECOND, 0 } },
		  { 9, 9 } },
		{ "slow only once",
		  { { 7, MB, 2e6, NOW, 0 }, { 9, 0, 3e5, NOW - 4 * SECOND, NOW - 4 * SECOND } },
		  { 9, 9 } },
		{ "slow twice",
		  { { 7, MB, 2e6, NOW, 0 }, { 9, 0, 3e5, NOW - 4 * SECOND, NOW - 11 * SECOND } },
		  { 7, 7 } },
		{ "one trial at a time",
		  { { 7, 2 * MB, 50e6, NOW, 0 }, { 9, MB, 5e6, SECOND, 0 } },
		  { 7, 7 } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		for (unsigned rotation = 0; rotation < 2; rotation++)
			if (link_select_best(ROUTING_ADAPTIVE, rows[i].links, NULL, 2, MB, rotation,
					     NOW)
				    ->link != rows[i].winners[rotation])
				fail_msg("%s, rotation %u", rows[i].why, rotation);
}

static void
round_robin_ignores_load(void **state)
{
	static const struct link_candidate links[] = { { 4, MB, 1, NOW, 0 },
						       { 5, 0, 50e6, NOW, 0 },
						       { 6, 0, 0, 0, 0 } };

	(void)state;
	for (unsigned rotation = 0; rotation < 7; rotation++)
		assert_int_equal(
			link_select_best(ROUTING_ROUND_ROBIN, links, NULL, 3, MB, rotation, NOW)
				->link,
			4 + rotation % 3);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(adaptive_picks_the_earliest_finish),
		cmocka_unit_test(round_robin_ignores_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
