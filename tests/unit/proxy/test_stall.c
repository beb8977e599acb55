#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/link/stall.h"

#define WELL .link_is_well = true, .connected = true

static void
a_stalled_connection_is_told_from_a_slow_call(void **state)
{
	static const struct {
		const char *why;
		struct stall_signs signs;
		enum stall stall;
	} rows[] = {
		{ "connecting", { .quiet = SECOND }, STALL_NONE },
		{ "never connects", { .quiet = 2 * SECOND }, STALL_UNCONNECTED },
		{ "slow",
		  { WELL, .quiet = 59 * SECOND, .waited = 59 * SECOND, .answering = MINUTE },
		  STALL_NONE },
		{ "dropped", { WELL, .waited = MINUTE, .answering = MINUTE }, STALL_FORGOTTEN },
		{ "frozen", { .connected = true, .waited = 15 * MINUTE }, STALL_NONE },
		{ "thawed", { WELL, .waited = 5 * MINUTE, .answering = 59 * SECOND }, STALL_NONE },
		{ "frozen too long",
		  { .connected = true, .waited = 16 * MINUTE },
		  STALL_FORGOTTEN },
		{ "a few losses", { WELL, .quiet = 2 * SECOND, .resends = 2 }, STALL_NONE },
		{ "cannot send", { WELL, .quiet = 2 * SECOND, .resends = 3 }, STALL_BLOCKED },
		{ "just overtaken", { WELL, .quiet = SECOND - 1, .overtaken = true }, STALL_NONE },
		{ "overtaken", { WELL, .quiet = SECOND, .overtaken = true }, STALL_DOUBTED },
		{ "one ping",
		  { WELL, .quiet = SECOND, .overtaken = true, .pinged = 1 },
		  STALL_NONE },
		{ "ping lost",
		  { WELL, .quiet = 2 * SECOND, .overtaken = true, .pinged = SECOND },
		  STALL_BLOCKED },
		{ "ping behind writes", { WELL, .quiet = MINUTE, .pinged = SECOND }, STALL_NONE },
		{ "link ill",
		  { .connected = true, .quiet = 3 * SECOND, .resends = 3 },
		  STALL_NONE },
		{ "link dead",
		  { .connected = true, .quiet = 4 * SECOND, .resends = 3 },
		  STALL_DEAD },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		if (stall_judge(&rows[i].signs, 2 * SECOND, MINUTE) != rows[i].stall)
			fail_msg("%s", rows[i].why);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stalled_connection_is_told_from_a_slow_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
