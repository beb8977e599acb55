/*
 * Tests that drc_expire() ages the duplicate request cache and the journal together, also across
 * restarts.
 */
#include "tests/unit/nfs/check.h"

#include "proxy/front/drc.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define BOOT 0xb007
#define CALL 0xca11

static int64_t now;
static void *memory;
static struct journal *journal;
static struct drc *drc;

static void
tick(int64_t gap, bool paused, uint64_t calls)
{
	drc_expire(drc, journal, (struct worker_interval){ now, now + gap, paused, calls });
	now += gap;
}

static void
run_for(int seconds, bool paused)
{
	for (int i = 0; i < seconds; i++)
		tick(SECOND, paused, 0);
}

static void
start_daemon(void)
{
	journal = journal_open(memory, BOOT, now);
	drc = drc_new();
	run_for(1, false);
}

static void
stop_daemon(void)
{
	journal_close(journal, false);
	drc_free(drc);
}

/* Handles the call as the front and the replay stage would. Returns true if the NAS gets it. */
static bool
is_executed(void)
{
	struct journal_entry record = { .fingerprint = CALL, .answered = true };
	struct buffer *reply = NULL;
	bool in_journal;

	if (drc_lookup(drc, CALL, 1, true, &reply, now) == DRC_REPLIED) {
		buffer_release(reply);
		return false;
	}
	in_journal = journal_lookup(journal, CALL, &record);
	if (!in_journal)
		journal_end(journal, journal_begin(journal, &record, now), &record, now);
	drc_complete(drc, CALL, &(struct drc_reply){ .bytes = { "yes", 4 } }, now);
	return !in_journal;
}

static int
set_up(void **state)
{
	(void)state;
	now = 1000 * MINUTE;
	memory = must(calloc(1, journal_size()));
	start_daemon();
	return is_executed() ? 0 : -1;
}

static int
tear_down(void **state)
{
	(void)state;
	stop_daemon();
	free(memory);
	return 0;
}

static void
an_xid_can_be_used_again_after_400_seconds(void **state)
{
	(void)state;
	run_for(280, false);
	assert_false(is_executed());
	run_for(400, false);
	assert_true(is_executed());
}

static void
a_restart_does_not_revive_an_expired_reply(void **state)
{
	(void)state;
	run_for(400, false);
	stop_daemon();
	start_daemon();
	assert_true(is_executed());
}

static void
a_reply_from_the_journal_expires_like_any_other(void **state)
{
	(void)state;
	stop_daemon();
	now += 60 * MINUTE;
	start_daemon();
	assert_false(is_executed());
	run_for(400, false);
	assert_true(is_executed());
}

static void
the_journal_keeps_a_reply_while_the_client_retransmits(void **state)
{
	(void)state;
	for (int i = 0; i < 10; i++) {
		run_for(180, false);
		assert_false(is_executed());
	}
	stop_daemon();
	start_daemon();
	assert_false(is_executed());
}

static void
nothing_expires_while_a_connection_is_not_read(void **state)
{
	(void)state;
	run_for(3600, true);
	assert_false(is_executed());
	tick(60 * MINUTE, false, 0); /* as after SIGSTOP */
	assert_false(is_executed());
	run_for(400, false);
	assert_true(is_executed());
}

static void
a_reply_expires_before_xids_wrap_even_while_paused(void **state)
{
	(void)state;
	for (int i = 0; i < 2048; i++)
		tick(SECOND, true, 1 << 20);
	assert_true(is_executed());
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_xid_can_be_used_again_after_400_seconds),
		TEST(a_restart_does_not_revive_an_expired_reply),
		TEST(a_reply_from_the_journal_expires_like_any_other),
		TEST(the_journal_keeps_a_reply_while_the_client_retransmits),
		TEST(nothing_expires_while_a_connection_is_not_read),
		TEST(a_reply_expires_before_xids_wrap_even_while_paused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
