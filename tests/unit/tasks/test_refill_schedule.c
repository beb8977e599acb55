/* Tests how often a pinned dataset is loaded again, over a simulated day. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proxy/lib/clock.h"
#include "proxy/tasks/refill_schedule.h"

#define HOUR_LONG (60 * MINUTE)

struct simulated_host {
	struct refill_schedule schedule;
	uint64_t client_calls;
	int64_t now;
};

/* The dataset is never whole for more than a second. Returns the number of attempts. */
static unsigned
run_for_a_day(struct simulated_host *host, unsigned calls_per_second)
{
	unsigned attempts = 0;

	for (int64_t end = host->now + 24 * HOUR_LONG; host->now < end; host->now += SECOND) {
		host->client_calls += calls_per_second;
		if (!refill_schedule_is_due(&host->schedule, host->client_calls, host->now))
			continue;
		attempts++;
		refill_schedule_attempted(&host->schedule, host->client_calls, host->now);
		refill_schedule_complete(&host->schedule, host->now + SECOND);
	}
	return attempts;
}

static void
an_idle_host_gives_up_until_a_client_calls(void **state)
{
	struct simulated_host host = { .client_calls = 7 };

	(void)state;
	assert_int_equal(run_for_a_day(&host, 0), 3);
	assert_int_equal(run_for_a_day(&host, 0), 0);
	host.client_calls++;
	assert_int_equal(run_for_a_day(&host, 0), 3);
}

static void
a_busy_host_backs_off_to_once_an_hour(void **state)
{
	struct simulated_host host = { 0 };

	(void)state;
	assert_int_equal(run_for_a_day(&host, 100), 7 + 23);
	assert_int_equal(run_for_a_day(&host, 100), 24);
}

static void
a_dataset_that_was_whole_for_an_hour_starts_afresh(void **state)
{
	struct simulated_host host = { 0 };

	(void)state;
	run_for_a_day(&host, 0);
	refill_schedule_complete(&host.schedule, host.now);
	assert_int_equal(run_for_a_day(&host, 0), 3);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_idle_host_gives_up_until_a_client_calls),
		cmocka_unit_test(a_busy_host_backs_off_to_once_an_hour),
		cmocka_unit_test(a_dataset_that_was_whole_for_an_hour_starts_afresh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
