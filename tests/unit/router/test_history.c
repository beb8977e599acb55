/* Tests which attributes the history takes as older, what it evicts, and what a restart keeps. */
#include "tests/unit/nfs/check.h"

#include <stdlib.h>

#include "proxy/router/history.h"

#define SETS 2
#define BOOT 7
#define FILE_KEY 1000
#define FIRST_NODE 11
#define SECOND_NODE 12

static void *memory;
static struct history *history;
static int64_t now;

static int
set_up(void **state)
{
	(void)state;
	memory = calloc(1, history_size(SETS));
	history = history_open(memory, SETS, BOOT);
	now = MINUTE;
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	history_close(history);
	free(memory);
	return 0;
}

static fattr3
version(uint32_t ctime, uint64_t size)
{
	return (fattr3){ .type = NF3REG, .size = size, .ctime.seconds = ctime };
}

/* Records the reply to a call that was sent after all earlier replies had arrived. */
static void
record_read(uint64_t key, fattr3 attributes, uint64_t node)
{
	now += 2;
	history_record_attributes(
		history, &(struct history_sample){ key, &attributes, node, now - 1, now, false });
}

static void
write_at(uint64_t key, fattr3 after, uint64_t node, int64_t sent_at)
{
	now += 2;
	history_record_change(history,
			      &(struct history_sample){ key, &after, node, sent_at, now, false },
			      &(struct history_change){ .data = true });
}

static bool
looks_older(fattr3 attributes)
{
	struct object_history seen = history_find_object(history, FILE_KEY);

	return history_looks_older(&seen, &attributes);
}

static void
within_a_tick_only_growth_is_newer(void **state)
{
	(void)state;
	record_read(FILE_KEY, version(5, 100), FIRST_NODE);
	assert_true(looks_older(version(4, 200)));
	assert_true(looks_older(version(5, 99)));
	assert_false(looks_older(version(5, 100)));
	assert_false(looks_older(version(5, 101)));
	assert_false(looks_older(version(6, 0)));
	record_read(FILE_KEY, version(5, 10), FIRST_NODE);
	assert_true(looks_older(version(5, 100)));
}

static void
a_superseded_version_is_older_regardless_of_ctime(void **state)
{
	(void)state;
	record_read(FILE_KEY, version(10, 1), FIRST_NODE);
	write_at(FILE_KEY, version(7, 2), SECOND_NODE, now + 1);
	write_at(FILE_KEY, version(8, 3), SECOND_NODE, now + 1);
	assert_true(looks_older(version(10, 1)));
	assert_false(looks_older(version(10, 4)));
}

static void
writes_that_overlap_leave_the_latest(void **state)
{
	int64_t sent_at = now;

	(void)state;
	write_at(FILE_KEY, version(5, 200), SECOND_NODE, sent_at);
	write_at(FILE_KEY, version(5, 100), FIRST_NODE, sent_at);
	write_at(FILE_KEY, version(4, 200), FIRST_NODE, sent_at);
	assert_int_equal(history_find_object(history, FILE_KEY).node, SECOND_NODE);
	assert_true(looks_older(version(5, 100)));
}

static void
a_full_table_evicts_reads_before_changes(void **state)
{
	(void)state;
	write_at(FILE_KEY, version(5, 1), FIRST_NODE, now);
	for (uint64_t key = 1; key < 100; key++) {
		record_read(key, version(1, 1), FIRST_NODE);
		assert_int_equal(history_find_object(history, key).node, FIRST_NODE);
	}
	assert_true(looks_older(version(4, 0)));
	assert_false(history_may_have_evicted(history, FILE_KEY, now));
	for (uint64_t key = 1; key < 100; key++)
		write_at(key, version(2, 1), FIRST_NODE, now);
	assert_int_equal(history_find_object(history, FILE_KEY).node, 0);
	assert_true(history_may_have_evicted(history, FILE_KEY, now));
	assert_false(history_may_have_evicted(history, FILE_KEY, now + NODE_CACHE_TTL));
}

static void
the_history_survives_a_restart_but_not_a_reboot(void **state)
{
	(void)state;
	record_read(FILE_KEY, version(5, 1), FIRST_NODE);
	history_close(history);
	history = history_open(memory, SETS, BOOT);
	assert_true(looks_older(version(4, 1)));
	history_close(history);
	history = history_open(memory, SETS, BOOT + 1);
	assert_false(looks_older(version(4, 1)));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(within_a_tick_only_growth_is_newer),
		TEST(a_superseded_version_is_older_regardless_of_ctime),
		TEST(writes_that_overlap_leave_the_latest),
		TEST(a_full_table_evicts_reads_before_changes),
		TEST(the_history_survives_a_restart_but_not_a_reboot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
