/* The schedule, with a clock of its own, users who always want more, and a link of 100 MiB/s. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "proxy/base/memory.h"
#include "proxy/limits/schedule.h"

#define MIB (1U << 20)
#define LINK_RATE (100.0 * MIB)
#define DEPTH 16
#define USERS 3
#define STEP (250 * MICROSECOND)

struct job {
	struct ticket ticket;
	struct user *user;
	bool busy;
	int64_t done_at; /* 0 until it goes */
};

struct user {
	struct credential caller;
	uint32_t size, short_by;
	bool active, in_company;
	double calls;
	struct job jobs[DEPTH];
};

static struct schedule *schedule;
static struct user users[USERS];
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
	schedule_configure(schedule, config);
	config_free(config);
}

static int
set_up(void **state)
{
	(void)state;
	schedule = schedule_new();
	schedule_set_window(schedule, 0, IO_CLASS_READ, (struct window){ 2, 2 * (uint64_t)MIB });
	now = link_free_at = MINUTE;
	for (uint32_t i = 0; i < USERS; i++)
		users[i] = (struct user){ .caller = { .uid = i + 1, .gid = 100 }, .size = MIB };
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	for (struct user *user = users; user < users + USERS; user++)
		for (struct job *job = user->jobs; job < user->jobs + DEPTH; job++)
			if (job->ticket.queue != NULL)
				schedule_cancel(schedule, &job->ticket);
	schedule_free(schedule);
	return 0;
}

static struct ticket *
ask(struct user *user, struct job *job)
{
	*job = (struct job){ .user = user, .busy = true };
	job->ticket = (struct ticket){
		.caller = &user->caller,
		.load = { user->size > 16384 ? IO_CLASS_READ : IO_CLASS_SMALL, user->size + 512 },
		.data = user->size,
		.memory = user->size + 8192,
		.in_company = user->in_company,
	};
	schedule_add(schedule, &job->ticket, now);
	return &job->ticket;
}

static void
dispatch(void)
{
	struct ticket *ticket;

	while ((ticket = schedule_next(schedule, now)) != NULL) {
		link_free_at = (link_free_at > now ? link_free_at : now) +
			       (int64_t)(ticket->data / LINK_RATE * SECOND);
		CONTAINER_OF(ticket, struct job, ticket)->done_at = link_free_at;
	}
}

/* Leaves each user's calls a second in `calls`. */
static void
run(int64_t span)
{
	for (struct user *user = users; user < users + USERS; user++)
		user->calls = 0;
	for (int64_t end = now + span; now < end; now += STEP) {
		for (size_t i = 0; i < (size_t)DEPTH * USERS; i++) {
			struct user *user = &users[i % USERS];
			struct job *job = &user->jobs[i / USERS];

			if (job->busy && job->done_at != 0 && job->done_at <= now) {
				schedule_end(schedule, &job->ticket, user->size - user->short_by);
				job->busy = false;
				user->calls += 1 / clock_seconds(span);
			}
			if (!job->busy && user->active)
				ask(user, job);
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
weights_share_the_link_and_idleness_earns_nothing(void **state)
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
		ask(&users[0], &users[0].jobs[i]);
	while (schedule_next(schedule, now) != NULL)
		continue;
	ask(&users[1], &users[1].jobs[0]);
	assert_null(schedule_next(schedule, now));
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
	assert_int_equal(schedule_stats(schedule, 0)->calls, 1);
	assert_int_equal(schedule_stats(schedule, 0)->waiting, DEPTH);
	configure("[limit a]\nuid = 1\nrate = 30M\n");
	expect_calls(30, 0, 0);
	configure("");
	expect_calls(100, 0, 0);
}

static bool
is_refused(struct user *user, size_t index, int64_t *deferral)
{
	struct ticket *ticket = ask(user, &user->jobs[index]);

	dispatch();
	return ticket->queue != NULL &&
	       schedule_refuses(schedule, ticket, 3 * (uint64_t)MIB, now, deferral);
}

static void
refusals_are_paced_at_the_ceiling(void **state)
{
	int64_t deferral = -1;

	(void)state;
	configure("[limit a]\nuid = 1\nrate = 256K\n");
	for (size_t i = 0; i < 3; i++)
		assert_false(is_refused(&users[0], i, &deferral));
	for (int64_t i = 0; i < 12; i++) {
		assert_true(is_refused(&users[0], 3, &deferral));
		assert_int_equal(deferral, i < 8 ? 4 * i * SECOND : SCHEDULE_MAX_DEFERRAL);
	}
	assert_int_equal(schedule_stats(schedule, 0)->jukeboxes, 12);
}

static void
the_hosts_ceiling_refuses_only_for_anothers_sake(void **state)
{
	int64_t deferral = -1;

	(void)state;
	configure("[limit host]\nrate = 1M\n[limit b]\nuid = 2\n");
	for (size_t i = 0; i < 8; i++)
		assert_false(is_refused(&users[0], i, &deferral));
	assert_false(is_refused(&users[1], 0, &deferral));
	assert_true(is_refused(&users[0], 8, &deferral));
}

static void
within_a_class_only_a_ceiling_that_holds_refuses(void **state)
{
	int64_t deferral = -1;

	(void)state;
	configure("[limit host]\nrate = 1M\n");
	for (size_t i = 0; i < 8; i++)
		assert_false(is_refused(&users[0], i, &deferral));
	users[0].in_company = true;
	assert_true(is_refused(&users[0], 8, &deferral));
	now += 2 * SECOND;
	assert_false(
		schedule_refuses(schedule, ask(&users[0], &users[0].jobs[8]), MIB, now, &deferral));
}

static void
names_are_resolved_and_nobody_is_not_root(void **state)
{
	(void)state;
	configure("[limit a]\nuid = 5,\n  root\niops = 2\n[limit b]\ngid = \"root\"\nrate = 1M\n"
		  "[limit host]\nrate = 64K\n");
	assert_int_equal(schedule_allowance(schedule, &(struct credential){ .gid = 1 }, 10), 20);
	assert_int_equal(schedule_allowance(schedule, &(struct credential){ .uid = 1 }, 10), MIB);
	assert_int_equal(schedule_allowance(schedule, &(struct credential){ .anonymous = 1 }, 10),
			 CONFIG_UNLIMITED);
}

static void
mistakes_in_a_limit_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "[limit a]\nuid = 1\n  no-such-one\n",
		  "conf:5: uid: \"no-such-one\" is no user" },
		{ "[limit a]\ngid = no-such-one\n", "is no group" },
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
		TEST(weights_share_the_link_and_idleness_earns_nothing),
		TEST(weights_share_the_hosts_ceiling_whatever_the_sizes),
		TEST(a_throttled_member_does_not_hold_up_its_class),
		TEST(stuck_calls_leave_the_window),
		TEST(new_limits_apply_to_calls_that_wait),
		TEST(refusals_are_paced_at_the_ceiling),
		TEST(the_hosts_ceiling_refuses_only_for_anothers_sake),
		TEST(within_a_class_only_a_ceiling_that_holds_refuses),
		TEST(names_are_resolved_and_nobody_is_not_root),
		cmocka_unit_test(mistakes_in_a_limit_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
