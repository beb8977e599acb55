/*
 * Tests the scheduler with a simulated clock and a simulated link of 100 MiB/s. Each active user
 * keeps DEPTH calls outstanding.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "proxy/lib/memory.h"
#include "proxy/limits/scheduler.h"

#define MIB (1U << 20)
#define LINK_RATE (100.0 * MIB)
#define DEPTH 16
#define USERS 3
#define STEP (250 * MICROSECOND)

struct sched_test_job {
	struct sched_call call;
	struct sched_test_user *user;
	bool busy;
	int64_t done_at; /* 0 until the call is dispatched */
};

struct sched_test_user {
	struct credential caller;
	uint32_t size, short_by;
	bool active, contended;
	double calls;
	struct sched_test_job jobs[DEPTH];
};

static struct scheduler *scheduler;
static struct sched_test_user users[USERS];
static int64_t now, link_free_at;

static struct config *
parse(const char *limits, char **errors)
{
	char text[1024];

	snprintf(text, sizeof(text), "[export /data]\nservers = 127.0.0.1\n%s", limits);
	return config_parse("conf", text, strlen(text), errors);
}

static void
configure(const char *limits)
{
	char *errors;
	struct config *config = parse(limits, &errors);

	assert_non_null(config);
	scheduler_configure(scheduler, config);
	config_free(config);
}

static int
set_up(void **state)
{
	(void)state;
	scheduler = scheduler_new();
	scheduler_set_window(scheduler, 0, IO_CLASS_READ,
			     (struct sched_window){ 2, 2 * (uint64_t)MIB });
	now = link_free_at = MINUTE;
	for (uint32_t i = 0; i < USERS; i++)
		users[i] = (struct sched_test_user){ .caller = { .uid = i + 1, .gid = 100 },
						     .size = MIB };
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	for (struct sched_test_user *user = users; user < users + USERS; user++)
		for (struct sched_test_job *job = user->jobs; job < user->jobs + DEPTH; job++)
			if (job->call.queue != NULL)
				scheduler_cancel(scheduler, &job->call);
	scheduler_free(scheduler);
	return 0;
}

static struct sched_call *
submit_call(struct sched_test_user *user, struct sched_test_job *job)
{
	*job = (struct sched_test_job){ .user = user, .busy = true };
	job->call = (struct sched_call){
		.caller = &user->caller,
		.cost = { user->size > 16384 ? IO_CLASS_READ : IO_CLASS_SMALL, user->size + 512 },
		.data_bytes = user->size,
		.refusable_bytes = user->size + 8192,
		.contended = user->contended,
	};
	scheduler_add(scheduler, &job->call, now);
	return &job->call;
}

static void
dispatch(void)
{
	struct sched_call *call;

	while ((call = scheduler_next(scheduler, now)) != NULL) {
		link_free_at = (link_free_at > now ? link_free_at : now) +
			       (int64_t)(call->data_bytes / LINK_RATE * SECOND);
		CONTAINER_OF(call, struct sched_test_job, call)->done_at = link_free_at;
	}
}

/* Simulates `span` nanoseconds, and leaves each user's calls per second in user->calls. */
static void
run(int64_t span)
{
	for (struct sched_test_user *user = users; user < users + USERS; user++)
		user->calls = 0;
	for (int64_t end = now + span; now < end; now += STEP) {
		for (size_t i = 0; i < (size_t)DEPTH * USERS; i++) {
			struct sched_test_user *user = &users[i % USERS];
			struct sched_test_job *job = &user->jobs[i / USERS];

			if (job->busy && job->done_at != 0 && job->done_at <= now) {
				scheduler_complete(scheduler, &job->call,
						   user->size - user->short_by);
				job->busy = false;
				user->calls += 1 / clock_seconds(span);
			}
			if (!job->busy && user->active)
				submit_call(user, job);
		}
		dispatch();
	}
}

static void
expect_calls(double first, double second, double third)
{
	const double expected[USERS] = { first, second, third };

	run(2 * SECOND);
	run(10 * SECOND);
	for (size_t i = 0; i < USERS; i++)
		if (users[i].calls < 0.97 * expected[i] || users[i].calls > 1.03 * expected[i])
			fail_msg("user %zu: %g calls a second, not %g", i + 1, users[i].calls,
				 expected[i]);
}

static void
every_ceiling_that_matches_holds(void **state)
{
	(void)state;
	configure("[limit a]\nuid = 1\nrate = 5M\n[limit b]\ngid = 100\nrate = 20M\n"
		  "[limit host]\nrate = 50M\n");
	users[2].caller.gid = 200;
	users[0].active = true;
	expect_calls(5, 0, 0);
	users[1].active = true;
	expect_calls(5, 15, 0);
	users[2].active = true;
	expect_calls(5, 15, 30);
}

static void
calls_without_data_count_only_as_iops(void **state)
{
	(void)state;
	configure("[limit a]\nuid = 1, 2\nrate = 10M\niops = 500\n");
	users[1].size = 0;
	users[0].active = users[1].active = true;
	expect_calls(10, 490, 0);
}

static void
a_short_read_is_refunded(void **state)
{
	(void)state;
	configure("[limit host]\nrate = 10M\n");
	users[0].short_by = MIB / 2;
	users[0].active = true;
	expect_calls(20, 0, 0);
}

static void
weights_share_the_link_and_idle_time_gives_no_credit(void **state)
{
	(void)state;
	configure("[limit a]\nuid = 1\nweight = 3\n[limit c]\nuid = 3\nweight = 9\nrate = 20M\n");
	users[1].active = true;
	expect_calls(0, 100, 0);
	users[0].active = true;
	expect_calls(75, 25, 0);
	users[2].active = true;
	expect_calls(60, 20, 20);
}

static void
weights_share_the_hosts_ceiling_whatever_the_sizes(void **state)
{
	(void)state;
	configure("[limit a]\nuid = 1\nweight = 3\n[limit host]\nrate = 40M\n");
	users[1].size = MIB / 64;
	users[0].active = users[1].active = true;
	expect_calls(30, 640, 0);
}

static void
a_throttled_member_does_not_hold_up_its_class(void **state)
{
	(void)state;
	configure("[limit both]\nuid = 1, 2\n[limit slow]\ngid = 7\nrate = 10M\n");
	users[0].caller.groups[users[0].caller.group_count++] = 7;
	users[0].active = users[1].active = true;
	expect_calls(10, 90, 0);
}

static void
stuck_calls_leave_the_window(void **state)
{
	(void)state;
	configure("[limit a]\nuid = 1\n");
	for (size_t i = 0; i < 4; i++)
		submit_call(&users[0], &users[0].jobs[i]);
	while (scheduler_next(scheduler, now) != NULL)
		continue;
	submit_call(&users[1], &users[1].jobs[0]);
	assert_null(scheduler_next(scheduler, now));
	users[1].active = true;
	expect_calls(0, 100, 0);
}

static void
new_limits_apply_to_calls_that_wait(void **state)
{
	(void)state;
	configure("[limit other]\nuid = 9\n[limit a]\nuid = 1\nrate = 64K\n");
	users[0].active = true;
	run(SECOND);
	configure("[limit a]\nuid = 1\nrate = 64K\n");
	run(SECOND);
	assert_int_equal(scheduler_stats(scheduler, 0)->calls, 1);
	assert_int_equal(scheduler_stats(scheduler, 0)->waiting, DEPTH);
	configure("[limit a]\nuid = 1\nrate = 30M\n");
	expect_calls(30, 0, 0);
	configure("");
	expect_calls(100, 0, 0);
}

static bool
is_refused(struct sched_test_user *user, size_t index, int64_t *jukebox_delay)
{
	struct sched_call *call = submit_call(user, &user->jobs[index]);

	dispatch();
	return call->queue != NULL &&
	       scheduler_try_refuse(scheduler, call, 3 * (uint64_t)MIB, now, jukebox_delay);
}

static void
refusals_are_paced_at_the_ceiling(void **state)
{
	int64_t jukebox_delay = -1;

	(void)state;
	configure("[limit a]\nuid = 1\nrate = 256K\n");
	for (size_t i = 0; i < 3; i++)
		assert_false(is_refused(&users[0], i, &jukebox_delay));
	for (int64_t i = 0; i < 12; i++) {
		assert_true(is_refused(&users[0], 3, &jukebox_delay));
		assert_int_equal(jukebox_delay,
				 i < 8 ? 4 * i * SECOND : SCHEDULER_MAX_JUKEBOX_DELAY);
	}
	assert_int_equal(scheduler_stats(scheduler, 0)->jukeboxes, 12);
}

static void
the_host_ceiling_refuses_calls_only_under_contention(void **state)
{
	int64_t jukebox_delay = -1;

	(void)state;
	configure("[limit host]\nrate = 1M\n[limit b]\nuid = 2\n");
	for (size_t i = 0; i < 8; i++)
		assert_false(is_refused(&users[0], i, &jukebox_delay));
	assert_false(is_refused(&users[1], 0, &jukebox_delay));
	assert_true(is_refused(&users[0], 8, &jukebox_delay));
}

static void
within_a_class_calls_are_refused_only_while_throttled(void **state)
{
	int64_t jukebox_delay = -1;

	(void)state;
	configure("[limit host]\nrate = 1M\n");
	for (size_t i = 0; i < 8; i++)
		assert_false(is_refused(&users[0], i, &jukebox_delay));
	users[0].contended = true;
	assert_true(is_refused(&users[0], 8, &jukebox_delay));
	now += 2 * SECOND;
	assert_false(scheduler_try_refuse(scheduler, submit_call(&users[0], &users[0].jobs[8]), MIB,
					  now, &jukebox_delay));
}

static void
names_are_resolved_and_anonymous_is_not_root(void **state)
{
	(void)state;
	configure("[limit a]\nuid = 5,\n  root\niops = 2\n[limit b]\ngid = \"root\"\nrate = 1M\n"
		  "[limit host]\nrate = 64K\n");
	assert_int_equal(scheduler_max_rate(scheduler, &(struct credential){ .gid = 1 }, 10), 20);
	assert_int_equal(scheduler_max_rate(scheduler, &(struct credential){ .uid = 1 }, 10), MIB);
	assert_int_equal(scheduler_max_rate(scheduler, &(struct credential){ .anonymous = 1 }, 10),
			 CONFIG_UNLIMITED);
}

static void
errors_in_a_limit_section_are_reported(void **state)
{
	static const char *const cases[][2] = {
		{ "[limit a]\nuid = 1\n  no-such-one\n",
		  "conf:5: uid: \"no-such-one\" is not a user on this host" },
		{ "[limit a]\ngid = no-such-one\n", "is not a group on this host" },
		{ "[limit a]\nuid = 4294967296\n", "out of range" },
		{ "[limit a]\nuid = ,\n", "takes names and numbers" },
		{ "[limit a]\nuid = 1, none\n", "none alone" },
		{ "[limit a]\nuid = 1\ngid = 1\n", "do not go together" },
		{ "[limit a]\n[limit b]\n", "as [limit a] is" },
		{ "[limit a]\nrate = 0\n", "out of range" },
		{ "[limit a]\nweight = 0\n", "out of range" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		char *errors;

		assert_null(parse(cases[i][0], &errors));
		if (strstr(errors, cases[i][1]) == NULL)
			fail_msg("\"%s\" is not in: %s", cases[i][1], errors);
		free(errors);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_ceiling_that_matches_holds),
		TEST(calls_without_data_count_only_as_iops),
		TEST(a_short_read_is_refunded),
		TEST(weights_share_the_link_and_idle_time_gives_no_credit),
		TEST(weights_share_the_hosts_ceiling_whatever_the_sizes),
		TEST(a_throttled_member_does_not_hold_up_its_class),
		TEST(stuck_calls_leave_the_window),
		TEST(new_limits_apply_to_calls_that_wait),
		TEST(refusals_are_paced_at_the_ceiling),
		TEST(the_host_ceiling_refuses_calls_only_under_contention),
		TEST(within_a_class_calls_are_refused_only_while_throttled),
		TEST(names_are_resolved_and_anonymous_is_not_root),
		cmocka_unit_test(errors_in_a_limit_section_are_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
