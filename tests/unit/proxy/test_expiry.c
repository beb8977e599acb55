#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/front/expiry.h"

#define BOOT 0xb007
#define CALL 0xca11

static int64_t now;
static void *memory;
static struct journal *journal;
static struct duplicates *duplicates;
static struct expiry expiry;

static void
tick(int64_t gap, bool paused, uint64_t calls)
{
	expiry_tick(&expiry, duplicates, journal,
		    (struct worker_interval){ now, now + gap, paused, calls });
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
	duplicates = duplicates_new();
	expiry = (struct expiry){ 0 };
	run_for(1, false);
}

static void
stop_daemon(void)
{
	journal_close(journal, false);
	duplicates_free(duplicates);
}

/* Takes the call as the front and the replay stage do. Returns whether it goes to the NAS. */
static bool
is_carried_out(void)
{
	struct journal_note note = { .fingerprint = CALL, .answered = true };
	struct buffer *reply = NULL;
	bool recalled;

	if (duplicates_look(duplicates, CALL, 1, true, &reply, now) == SIGHTED_ANSWERED) {
		buffer_release(reply);
		return false;
	}
	recalled = journal_recall(journal, CALL, &note);
	if (!recalled)
		journal_end(journal, journal_begin(journal, &note, now), &note, now);
	duplicates_settle(duplicates, CALL, &(struct cached_reply){ .bytes = { "yes", 4 } }, now);
	return !recalled;
}

static int
set_up(void **state)
{
	(void)state;
	now = 1000 * MINUTE;
	memory = must(calloc(1, journal_size()));
	start_daemon();
	return is_carried_out() ? 0 : -1;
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
	assert_false(is_carried_out());
	run_for(400, false);
	assert_true(is_carried_out());
}

static void
a_restart_does_not_revive_an_expired_reply(void **state)
{
	(void)state;
	run_for(400, false);
	stop_daemon();
	start_daemon();
	assert_true(is_carried_out());
}

static void
a_recalled_reply_expires_like_any_other(void **state)
{
	(void)state;
	stop_daemon();
	now += 60 * MINUTE;
	start_daemon();
	assert_false(is_carried_out());
	run_for(400, false);
	assert_true(is_carried_out());
}

static void
the_journal_keeps_a_reply_while_the_client_retransmits(void **state)
{
	(void)state;
	for (int i = 0; i < 10; i++) {
		run_for(180, false);
		assert_false(is_carried_out());
	}
	stop_daemon();
	start_daemon();
	assert_false(is_carried_out());
}

static void
nothing_expires_while_a_connection_is_not_read(void **state)
{
	(void)state;
	run_for(3600, true);
	assert_false(is_carried_out());
	tick(60 * MINUTE, false, 0); /* as after SIGSTOP */
	assert_false(is_carried_out());
	run_for(400, false);
	assert_true(is_carried_out());
}

static void
a_reply_expires_before_the_xids_wrap_even_then(void **state)
{
	(void)state;
	for (int i = 0; i < 2048; i++)
		tick(SECOND, true, 1 << 20);
	assert_true(is_carried_out());
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_xid_can_be_used_again_after_400_seconds),
		TEST(a_restart_does_not_revive_an_expired_reply),
		TEST(a_recalled_reply_expires_like_any_other),
		TEST(the_journal_keeps_a_reply_while_the_client_retransmits),
		TEST(nothing_expires_while_a_connection_is_not_read),
		TEST(a_reply_expires_before_the_xids_wrap_even_then),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
