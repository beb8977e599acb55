#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/link/stall.h"

#define WELL .link_is_healthy = true, .connected = true

static void
a_stalled_connection_is_told_from_a_slow_call(void **state)
{
	static const struct {
		const char *why;
		struct conn_health_inputs signs;
		enum conn_status stall;
	} rows[] = {
		{ "connecting", { .rx_idle = SECOND }, CONN_OK },
		{ "never connects", { .rx_idle = 2 * SECOND }, CONN_CONNECT_TIMEOUT },
		{ "slow",
		  { WELL, .rx_idle = 59 * SECOND, .call_age = 59 * SECOND,
		    .link_responsive_for = MINUTE },
		  CONN_OK },
		{ "dropped",
		  { WELL, .call_age = MINUTE, .link_responsive_for = MINUTE },
		  CONN_CALL_TIMEOUT },
		{ "frozen", { .connected = true, .call_age = 15 * MINUTE }, CONN_OK },
		{ "thawed",
		  { WELL, .call_age = 5 * MINUTE, .link_responsive_for = 59 * SECOND },
		  CONN_OK },
		{ "frozen too long",
		  { .connected = true, .call_age = 16 * MINUTE },
		  CONN_CALL_TIMEOUT },
		{ "a few losses", { WELL, .rx_idle = 2 * SECOND, .retransmits = 2 }, CONN_OK },
		{ "cannot send", { WELL, .rx_idle = 2 * SECOND, .retransmits = 3 }, CONN_BLOCKED },
		{ "just overtaken",
		  { WELL, .rx_idle = SECOND - 1, .answered_elsewhere = true },
		  CONN_OK },
		{ "overtaken",
		  { WELL, .rx_idle = SECOND, .answered_elsewhere = true },
		  CONN_NEEDS_PING },
		{ "one ping",
		  { WELL, .rx_idle = SECOND, .answered_elsewhere = true, .ping_age = 1 },
		  CONN_OK },
		{ "ping lost",
		  { WELL, .rx_idle = 2 * SECOND, .answered_elsewhere = true, .ping_age = SECOND },
		  CONN_BLOCKED },
		{ "ping behind writes", { WELL, .rx_idle = MINUTE, .ping_age = SECOND }, CONN_OK },
		{ "link ill",
		  { .connected = true, .rx_idle = 3 * SECOND, .retransmits = 3 },
		  CONN_OK },
		{ "link dead",
		  { .connected = true, .rx_idle = 4 * SECOND, .retransmits = 3 },
		  CONN_DEAD },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		if (conn_health_check(&rows[i].signs, 2 * SECOND, MINUTE) != rows[i].stall)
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
