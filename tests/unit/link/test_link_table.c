/* Tests how the link table pairs addresses, numbers nodes and reuses entries. */
#include "tests/unit/nfs/check.h"

#include "proxy/link/link_table.h"

static const struct config_export plain;
static const struct config_server nas = { .host = "nas" };
static struct link_table table;
static unsigned changes;

static void
count_change(struct link_table *changed, unsigned index)
{
	assert_true(index < changed->count);
	changes++;
}

static void
start(const struct config_export *config)
{
	table = (struct link_table){ .config = config, .on_change = count_change };
	changes = 0;
}

static union address *
host(uint32_t number)
{
	static union address address = { .v4.sin_family = AF_INET };

	address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK + number);
	return &address;
}

static void
entries_are_reused_after_a_delay(void **state)
{
	int64_t gone = 10 * MINUTE;

	(void)state;
	start(&plain);
	link_table_add_address(&table, &nas, host(1), SECOND);
	link_table_add_address(&table, &nas, host(2), SECOND);
	link_table_add_address(&table, &nas, host(2), MINUTE);
	assert_int_equal(changes, 2);
	link_table_remove(&table, 0, gone);
	assert_int_equal(changes, 3);
	assert_false(link_table_has_address(&table, host(1)));
	assert_true(link_table_has_address(&table, host(2)));
	link_table_add_address(&table, &nas, host(3), gone + MINUTE - 1);
	assert_int_equal(table.count, 3);
	link_table_add_address(&table, &nas, host(4), gone + MINUTE);
	assert_int_equal(table.count, 3);
	assert_true(address_equal(&table.entries[0].endpoints.server, host(4)));
	assert_int_equal(table.entries[0].node, 4);
}

static void
a_name_cannot_release_an_address_that_is_listed_too(void **state)
{
	static struct config_server listed;
	static const struct config_export config = { .servers = &listed, .server_count = 1 };

	(void)state;
	listed.address = *host(1);
	start(&config);
	for (uint32_t i = 1; i <= 2; i++) {
		link_table_add_address(&table, &nas, host(i), SECOND);
		link_table_release_address(&table, &nas, host(i), "gone");
	}
	assert_false(table.entries[0].leaving);
	assert_true(table.entries[1].leaving);
	link_table_add_address(&table, &nas, host(2), SECOND);
	assert_false(table.entries[1].leaving);
}

static void
locals_pair_by_family_and_groups_share_a_node(void **state)
{
	static const struct config_server joined[] = { { .group = 1 }, { .group = 1 } };
	static const uint32_t nodes[] = { 1, 1, 1, 1, 2, 2 };
	static union address locals[3];
	static const struct config_export config = { .locals = locals, .local_count = 3 };

	(void)state;
	locals[0] = *host(100);
	locals[1] = *host(101);
	assert_true(address_parse(&locals[2], "::1"));
	start(&config);
	link_table_add_address(&table, &joined[0], host(1), SECOND);
	link_table_add_address(&table, &joined[1], host(2), SECOND);
	link_table_add_address(&table, &nas, host(3), SECOND);
	assert_int_equal(table.count, COUNT(nodes));
	for (size_t i = 0; i < COUNT(nodes); i++)
		assert_int_equal(table.entries[i].node, nodes[i]);
}

static void
the_257th_link_is_refused(void **state)
{
	(void)state;
	start(&plain);
	for (uint32_t i = 0; i <= 256; i++)
		assert_int_equal(link_table_add_address(&table, &nas, host(i), SECOND), i < 256);
	assert_true(link_table_add_address(&table, &nas, host(0), SECOND));
	assert_int_equal(changes, 256);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_are_reused_after_a_delay),
		cmocka_unit_test(a_name_cannot_release_an_address_that_is_listed_too),
		cmocka_unit_test(locals_pair_by_family_and_groups_share_a_node),
		cmocka_unit_test(the_257th_link_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
