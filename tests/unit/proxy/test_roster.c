#include "tests/unit/nfs/check.h"

#include "proxy/link/roster.h"

static const struct config_export plain;
static const struct config_server nas = { .host = "nas" };
static struct roster roster;
static unsigned changes;

static void
count_change(struct roster *changed, unsigned place)
{
	assert_true(place < changed->count);
	changes++;
}

static void
start(const struct config_export *config)
{
	roster = (struct roster){ .config = config, .changed = count_change };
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
addresses_expire_and_places_rest_before_reuse(void **state)
{
	int64_t gone = SECOND + ROSTER_ADDRESS_LIFE;

	(void)state;
	start(&plain);
	roster_see(&roster, &nas, host(1), SECOND);
	roster_see(&roster, &nas, host(2), SECOND);
	roster_see(&roster, &nas, host(2), MINUTE);
	roster_expire(&roster, &nas, gone - 1);
	assert_int_equal(changes, 2);
	roster_expire(&roster, &nas, gone);
	assert_int_equal(changes, 3);
	assert_false(roster_has(&roster, host(1)));
	assert_true(roster_has(&roster, host(2)));
	roster_see(&roster, &nas, host(3), gone + MINUTE - 1);
	assert_int_equal(roster.count, 3);
	roster_see(&roster, &nas, host(4), gone + MINUTE);
	assert_int_equal(roster.count, 3);
	assert_true(address_equal(&roster.members[0].endpoints.server, host(4)));
	assert_int_equal(roster.members[0].node, 4);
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
	roster_see(&roster, &joined[0], host(1), SECOND);
	roster_see(&roster, &joined[1], host(2), SECOND);
	roster_see(&roster, &nas, host(3), SECOND);
	assert_int_equal(roster.count, COUNT(nodes));
	for (size_t i = 0; i < COUNT(nodes); i++)
		assert_int_equal(roster.members[i].node, nodes[i]);
}

static void
the_257th_link_is_refused(void **state)
{
	(void)state;
	start(&plain);
	for (uint32_t i = 0; i <= 256; i++)
		assert_int_equal(roster_see(&roster, &nas, host(i), SECOND), i < 256);
	assert_true(roster_see(&roster, &nas, host(0), SECOND));
	assert_int_equal(changes, 256);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_expire_and_places_rest_before_reuse),
		cmocka_unit_test(locals_pair_by_family_and_groups_share_a_node),
		cmocka_unit_test(the_257th_link_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
