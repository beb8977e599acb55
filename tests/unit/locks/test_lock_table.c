/* Tests that no two owners have the same svid, which is their key on the NAS and in the lock log.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proxy/locks/lock_table.h"

static void
run_nothing(evutil_socket_t fd, short what, void *argument)
{
	(void)fd, (void)what, (void)argument;
}

static int
open_table(void **state)
{
	static struct lock_table table;

	table = (struct lock_table){ .base = event_base_new(), .run_owner = run_nothing };
	TAILQ_INIT(&table.idle_files);
	TAILQ_INIT(&table.owners);
	*state = &table;
	return 0;
}

static int
close_table(void **state)
{
	struct lock_table *table = *state;

	lock_table_clear(table);
	event_base_free(table->base);
	return 0;
}

static struct lock_owner *
new_owner(struct lock_table *table)
{
	return lock_owner_new(table, lock_table_get_file(table, &(struct locked_file){ 0 }), NULL);
}

static void
new_owners_skip_the_svids_of_restored_ones(void **state)
{
	struct lock_table *table = *state;

	lock_owner_restore_svid(new_owner(table), 0x40000005);
	lock_owner_restore_svid(new_owner(table), 0x40000004);
	assert_int_equal(new_owner(table)->svid, 0x40000003);
	assert_int_equal(new_owner(table)->svid, 0x40000006);
	assert_int_equal(new_owner(table)->svid, 0x40000007);
}

static void
an_svid_in_use_is_skipped_when_the_counter_wraps(void **state)
{
	struct lock_table *table = *state;

	table->last_svid = UINT32_MAX - 2;
	lock_owner_restore_svid(new_owner(table), 0x40000000);
	assert_int_equal(new_owner(table)->svid, 0x7fffffff);
	assert_int_equal(new_owner(table)->svid, 0x40000001);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(new_owners_skip_the_svids_of_restored_ones,
						open_table, close_table),
		cmocka_unit_test_setup_teardown(an_svid_in_use_is_skipped_when_the_counter_wraps,
						open_table, close_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
