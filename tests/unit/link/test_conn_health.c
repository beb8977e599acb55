/* Tests the retransmit timeout and the detection of stalled connections. */
#include "tests/unit/nfs/check.h"

#include "proxy/link/conn_health.h"

#define START (5 * SECOND)

/* Lets a call sent at `sent_at` time out, and returns how long that took. */
static int64_t
time_out_call(struct retrans_timeout *timeout, int64_t sent_at)
{
	int64_t now = sent_at;

	while (now - sent_at < conn_health_timeout(timeout, sent_at, now))
		now += SECOND;
	conn_health_double_timeout(timeout, sent_at, now);
	return now - sent_at;
}

static void
a_call_that_needs_more_gets_twice_the_time_up_to_a_limit(void **state)
{
	static const int64_t minutes[] = { 1, 2, 4, 8, 16, 16, 16, 16 };
	struct retrans_timeout timeout = { 0 };
	int64_t now = START;

	(void)state;
	for (size_t i = 0; i < COUNT(minutes); i++) {
		assert_int_equal(time_out_call(&timeout, now), minutes[i] * MINUTE);
		now += minutes[i] * MINUTE;
	}
}

static void
calls_that_are_dropped_together_each_wait_one_minute(void **state)
{
	struct retrans_timeout timeout = { 0 };

	(void)state;
	for (int64_t sent_at = START; sent_at < START + MINUTE; sent_at += 10 * SECOND)
		assert_int_equal(time_out_call(&timeout, sent_at), MINUTE);
	assert_int_equal(time_out_call(&timeout, START + 2 * MINUTE), 2 * MINUTE);
}

/* Otherwise two slow calls could keep shortening each other's timeout. */
static void
an_older_call_takes_no_time_from_one_that_was_sent_again(void **state)
{
	struct retrans_timeout timeout = { 0 };

	(void)state;
	time_out_call(&timeout, START);
	time_out_call(&timeout, START + 30 * SECOND);
	assert_int_equal(time_out_call(&timeout, START + MINUTE), 2 * MINUTE);
	assert_int_equal(time_out_call(&timeout, START + 90 * SECOND), 2 * MINUTE);
}

static void
the_time_is_a_minute_again_after_a_quiet_while(void **state)
{
	struct retrans_timeout timeout = { 0 };

	(void)state;
	time_out_call(&timeout, START);
	assert_int_equal(time_out_call(&timeout, START + 5 * MINUTE), MINUTE);
	assert_int_equal(time_out_call(&timeout, START + 6 * MINUTE), 2 * MINUTE);
}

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
		{ "starved",
		  { HEALTHY, .link_is_congested = true, .rx_idle = 3 * SECOND, .retransmits = 3 },
		  CONN_OK },
		{ "starved for long",
		  { HEALTHY, .link_is_congested = true, .rx_idle = 4 * SECOND, .retransmits = 3 },
		  CONN_DEAD },
		{ "SYN in a queue", { .link_is_congested = true, .rx_idle = 3 * SECOND }, CONN_OK },
		{ "SYN dropped", { .link_is_congested = true, .rx_idle = 4 * SECOND }, CONN_DEAD },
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

static void
congestion_is_progress_despite_loss_or_delay(void **state)
{
	static const struct {
		const char *why;
		struct tcp_stats after;
		bool congested;
	} rows[] = {
		{ "no trouble", { .bytes_acked = 9000, .bytes_received = 9000 }, false },
		{ "writes with loss", { .bytes_acked = 9000, .resent = 1 }, true },
		{ "reads with loss", { .bytes_received = 9000, .out_of_order = 1 }, true },
		{ "a long queue", { .bytes_acked = 9000, .rtt = SECOND }, true },
		{ "no large packet gets out", { .bytes_received = 100, .resent = 1 }, false },
		{ "no large packet gets in", { .bytes_acked = 100, .out_of_order = 1 }, false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		if (conn_health_shows_congestion(&(struct tcp_stats){ 0 }, &rows[i].after,
						 2 * SECOND) != rows[i].congested)
			fail_msg("%s", rows[i].why);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(congestion_is_progress_despite_loss_or_delay),
		cmocka_unit_test(a_call_that_needs_more_gets_twice_the_time_up_to_a_limit),
		cmocka_unit_test(calls_that_are_dropped_together_each_wait_one_minute),
		cmocka_unit_test(an_older_call_takes_no_time_from_one_that_was_sent_again),
		cmocka_unit_test(the_time_is_a_minute_again_after_a_quiet_while),
		cmocka_unit_test(a_stalled_connection_is_told_from_a_slow_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
