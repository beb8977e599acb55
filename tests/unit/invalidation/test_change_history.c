/* Tests which objects the change history reports as unchanged. */

#include "proxy/invalidation/change_history_feed.h"
#include "proxy/lib/clock.h"
#include "tests/unit/nfs/check.h"

#define NO_LEASE ((struct ctime_range){ 0 })

static struct lease_watch *watch;
static struct change_history *history;
static struct inval_batch batch;

static struct stream_pos
at(uint64_t time)
{
	return (struct stream_pos){ .time = time };
}

static struct inval_event
event_on(enum inval_kind kind, char object)
{
	return (struct inval_event){ .kind = kind, .object = { 1, { object } } };
}

static struct inval_batch_reader
entry(struct inval_event event, struct ctime_range lease)
{
	inval_batch_init_leased(&batch, 1);
	inval_batch_set_lease(&batch, lease);
	inval_batch_add(&batch, &event);
	return inval_batch_open(batch.bytes, batch.size);
}

static struct inval_batch_reader
change_of(char object)
{
	return entry(event_on(INVAL_DATA, object), NO_LEASE);
}

static struct ctime_range
seconds(int64_t first, int64_t end)
{
	return (struct ctime_range){ first * SECOND, end * SECOND };
}

/* Returns the mark of another host that has read up to `time`. */
static struct change_mark
mark_at(uint64_t time, struct ctime_range leased)
{
	struct change_history *other = change_history_new(watch);
	struct change_mark mark;

	change_history_restart(other, at(time));
	assert_false(change_history_mark(other, &mark));
	change_history_note_caught_up(other, clock_now() + MINUTE, leased, 0);
	assert_true(change_history_mark(other, &mark));
	change_history_free(other);
	return mark;
}

static bool
unchanged_since(struct change_mark mark, char object, uint32_t ctime)
{
	return change_history_unchanged(history, &mark, &(nfs_fh3){ { 1, &object } },
					(nfstime3){ ctime, 0 });
}

static bool
unchanged(uint64_t since, char object)
{
	return unchanged_since(mark_at(since, NO_LEASE), object, 1);
}

static int
set_up(void **state)
{
	(void)state;
	watch = lease_watch_new(NO_LEASE, clock_now());
	history = change_history_new(watch);
	change_history_restart(history, at(10));
	change_history_note_caught_up(history, clock_now() + MINUTE, NO_LEASE, 100);
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	change_history_free(history);
	lease_watch_free(watch);
	return 0;
}

static void
only_an_event_after_the_mark_counts(void **state)
{
	struct inval_event recall = event_on(INVAL_CHECK, 'b');

	(void)state;
	recall.is_recall = true;
	change_history_append(history, at(11), change_of('a'));
	change_history_append(history, at(12), entry(recall, NO_LEASE));
	assert_false(unchanged(10, 'a'));
	assert_true(unchanged(11, 'a') && unchanged(10, 'b'));
	assert_false(unchanged(9, 'b') || unchanged(13, 'b'));
}

static void
it_reaches_back_to_a_full_recheck(void **state)
{
	(void)state;
	change_history_append(history, at(11), change_of('a'));
	assert_true(change_history_prepend(history, at(10), change_of('b')));
	assert_true(change_history_prepend(history, at(8), change_of('a')));
	assert_false(
		change_history_prepend(history, at(6), entry(event_on(INVAL_ALL, 0), NO_LEASE)));
	assert_false(change_history_prepend(history, at(4), change_of('a')));
	assert_true(unchanged(6, 'c') && unchanged(10, 'b'));
	assert_false(unchanged(8, 'b') || unchanged(10, 'a') || unchanged(4, 'c'));
}

static void
a_tree_or_an_unreadable_entry_concerns_every_object(void **state)
{
	(void)state;
	change_history_append(history, at(11), entry(event_on(INVAL_TREE, 'd'), NO_LEASE));
	assert_true(!unchanged(10, 'a') && unchanged(11, 'a'));
	change_history_append(history, at(12), (struct inval_batch_reader){ .failed = true });
	assert_true(!unchanged(11, 'a') && unchanged(12, 'a'));
}

static void
a_lease_at_or_after_the_mark_concerns_what_it_covers(void **state)
{
	struct inval_event other = event_on(INVAL_DATA, 'z');

	(void)state;
	assert_false(unchanged_since(mark_at(10, seconds(50, 60)), 'a', 50));
	assert_true(unchanged_since(mark_at(10, seconds(50, 60)), 'a', 49));
	change_history_append(history, at(11), entry(other, seconds(70, 170)));
	change_history_append(history, at(12), entry(other, seconds(80, 180)));
	change_history_prepend(history, at(10), entry(other, seconds(60, 160)));
	change_history_prepend(history, at(9), change_of('z'));
	for (uint32_t time = 9; time <= 11; time++) {
		assert_true(unchanged_since(mark_at(time, NO_LEASE), 'a', 10 * time - 31));
		assert_false(unchanged_since(mark_at(time, NO_LEASE), 'a', 10 * time - 30));
	}
	assert_true(unchanged_since(mark_at(12, NO_LEASE), 'a', 80));
}

static void
a_later_lease_reaches_what_was_vouched_for(void **state)
{
	struct lease_observation due;

	(void)state;
	assert_true(unchanged_since(mark_at(10, NO_LEASE), 'a', 49) &&
		    unchanged_since(mark_at(10, NO_LEASE), 'b', 50));
	lease_watch_add_lease(watch, seconds(50, 60), clock_now());
	assert_true(lease_watch_take(watch, clock_now(), &due) && due.object.data[0] == 'b');
	assert_false(lease_watch_take(watch, INT64_MAX, &due));
}

static void
an_own_change_counts_until_it_has_been_read_back(void **state)
{
	struct inval_event event = event_on(INVAL_DATA, 'a');

	(void)state;
	change_history_note_own(history, &event, 101);
	assert_true(!unchanged(10, 'a') && unchanged(10, 'b'));
	change_history_note_caught_up(history, clock_now() + MINUTE, NO_LEASE, 102);
	assert_true(unchanged(10, 'a'));
}

static void
a_host_that_lags_or_has_lost_its_place_reports_nothing_as_unchanged(void **state)
{
	struct change_mark mark;

	(void)state;
	change_history_note_caught_up(history, clock_now() - 2 * SECOND, NO_LEASE, 0);
	assert_false(unchanged(10, 'a') || change_history_mark(history, &mark));
	change_history_restart(history, at(20));
	change_history_note_caught_up(history, clock_now() + MINUTE, NO_LEASE, 0);
	assert_true(!unchanged(10, 'a') && unchanged(20, 'a'));
}

static void
a_full_history_forgets_its_beginning(void **state)
{
	(void)state;
	change_history_append(history, at(11), change_of('a'));
	for (uint32_t i = 0; i < 70000; i++) {
		struct inval_event event = { .kind = INVAL_DATA, .object.size = sizeof(i) };

		memcpy(event.object.data, &i, sizeof(i));
		change_history_append(history, at(12 + i), entry(event, NO_LEASE));
	}
	assert_false(unchanged(10, 'a') || unchanged(11, 'b'));
	assert_true(unchanged(10000, 'a'));
}

#define HISTORY_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		HISTORY_TEST(only_an_event_after_the_mark_counts),
		HISTORY_TEST(it_reaches_back_to_a_full_recheck),
		HISTORY_TEST(a_tree_or_an_unreadable_entry_concerns_every_object),
		HISTORY_TEST(a_lease_at_or_after_the_mark_concerns_what_it_covers),
		HISTORY_TEST(a_later_lease_reaches_what_was_vouched_for),
		HISTORY_TEST(an_own_change_counts_until_it_has_been_read_back),
		HISTORY_TEST(a_host_that_lags_or_has_lost_its_place_reports_nothing_as_unchanged),
		HISTORY_TEST(a_full_history_forgets_its_beginning),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
