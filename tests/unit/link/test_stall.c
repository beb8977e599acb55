#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/link/stall.h"

#define HEALTHY .link_is_healthy = true, .connected = true

static void
a_stalled_connection_is_told_from_a_slow_call(void **state)
{
	static const struct {
		const char *why;
		struct conn_health_inputs inputs;
		enum conn_status status;
	} rows[] = {
		{ "connecting", { .rx_idle = SECOND }, CONN_OK },
		{ "never connects", { .rx_idle = 2 * SECOND }, CONN_CONNECT_TIMEOUT },
		{ "slow",
		  { HEALTHY, .rx_idle = 59 * SECOND, .call_age = 59 * SECOND,
		    .link_responsive_for = MINUTE },
		  CONN_OK },
		{ "dropped",
		  { HEALTHY, .call_age = MINUTE, .link_responsive_for = MINUTE },
		  CONN_CALL_TIMEOUT },
		{ "frozen", { .connected = true, .call_age = 15 * MINUTE }, CONN_OK },
		{ "resumed",
		  { HEALTHY, .call_age = 5 * MINUTE, .link_responsive_for = 59 * SECOND },
		  CONN_OK },
		{ "frozen too long",
		  { .connected = true, .call_age = 16 * MINUTE },
		  CONN_CALL_TIMEOUT },
		{ "a few losses", { HEALTHY, .rx_idle = 2 * SECOND, .retransmits = 2 }, CONN_OK },
		{ "cannot send",
		  { HEALTHY, .rx_idle = 2 * SECOND, .retransmits = 3 },
		  CONN_BLOCKED },
		{ "just answered elsewhere",
		  { HEALTHY, .rx_idle = SECOND - 1, .answered_elsewhere = true },
		  CONN_OK },
		{ "answered elsewhere",
		  { HEALTHY, .rx_idle = SECOND, .answered_elsewhere = true },
		  CONN_NEEDS_PING },
		{ "one ping",
		  { HEALTHY, .rx_idle = SECOND, .answered_elsewhere = true, .ping_age = 1 },
		  CONN_OK },
		{ "ping lost",
		  { HEALTHY, .rx_idle = 2 * SECOND, .answered_elsewhere = true,
		    .ping_age = SECOND },
		  CONN_BLOCKED },
		{ "ping behind writes",
		  { HEALTHY, .rx_idle = MINUTE, .ping_age = SECOND },
		  CONN_OK },
		{ "link unhealthy",
		  { .connected = true, .rx_idle = 3 * SECOND, .retransmits = 3 },
		  CONN_OK },
		{ "link dead",
		  { .connected = true, .rx_idle = 4 * SECOND, .retransmits = 3 },
		  CONN_DEAD },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		if (conn_health_check(&rows[i].inputs, 2 * SECOND, MINUTE) != rows[i].status)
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
