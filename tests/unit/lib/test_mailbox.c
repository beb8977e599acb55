/* Tests the order in which a mailbox runs its messages, and flushing those of one owner. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/thread.h"

static struct event_base *base;
static struct mailbox *mailbox;
static char a = 'a', b = 'b', ran[8];

static void
record(void *letter)
{
	ran[strlen(ran)] = *(char *)letter;
}

static int
set_up(void **state)
{
	(void)state;
	memset(ran, 0, sizeof(ran));
	base = event_base_new();
	mailbox = mailbox_new(base);
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	mailbox_free(mailbox);
	event_base_free(base);
	return 0;
}

static void
a_flush_runs_one_owners_messages_and_the_loop_runs_the_rest(void **state)
{
	(void)state;
	mailbox_post(mailbox, record, &a);
	mailbox_post(mailbox, record, &b);
	mailbox_post(mailbox, record, &a);
	mailbox_post(mailbox, record, &b);
	mailbox_flush(mailbox, &b);
	assert_string_equal(ran, "bb");
	event_base_loop(base, EVLOOP_NONBLOCK);
	assert_string_equal(ran, "bbaa");
}

static void *
post_a(void *unused)
{
	mailbox_post(mailbox, record, &a);
	return unused;
}

static void
a_wait_ends_with_a_message_or_at_its_timeout(void **state)
{
	int64_t started_at = clock_now();
	pthread_t thread;

	(void)state;
	/* The flush leaves the eventfd readable, which must not end the wait early. */
	mailbox_post(mailbox, record, &b);
	mailbox_flush(mailbox, &b);
	assert_false(mailbox_wait(mailbox, 20 * MILLISECOND));
	assert_true(clock_now() - started_at >= 20 * MILLISECOND);

	thread = thread_start("test", post_a, NULL);
	assert_true(mailbox_wait(mailbox, 60 * SECOND));
	pthread_join(thread, NULL);
	assert_string_equal(ran, "ba");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			a_flush_runs_one_owners_messages_and_the_loop_runs_the_rest, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(a_wait_ends_with_a_message_or_at_its_timeout,
						set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
