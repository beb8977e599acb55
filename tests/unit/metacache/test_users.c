/* Tests that no access passes between users when the users or an inode's entries are full. */
#include "metacache/users.h"
#include "tests/unit/metacache/meta_fixture.h"

#define FIRST_UID 1000
#define MANY (3 * USERS_MAX)

/* This many new users arrive each second. */
#define RATE 100

static void
next_user(void)
{
	fixture.uid++;
	fixture.now += SECONDS(1) / RATE;
}

static void
new_users_get_hits_and_inherit_no_access(void **state)
{
	static const uint64_t limits[] = { MIB, 64 * MIB };

	(void)state;
	for (size_t i = 0; i < COUNT(limits); i++) {
		fixture_open(limits[i], FOREVER, NULL, 0);
		for (fixture.uid = 1; fixture.uid < 60; next_user())
			insert_access("secret", ACCESS3_READ);
		for (fixture.uid = FIRST_UID; fixture.uid < FIRST_UID + MANY; next_user()) {
			assert_int_equal(cached_size("public"), MISS);
			insert_access("public", ACCESS3_READ);
			assert_int_equal(cached_access("public"), ACCESS3_READ);
			assert_int_equal(cached_access("secret"), MISS);
		}
		fixture.uid = 1;
		assert_int_equal(cached_size("public"), MISS);
		assert_in_range(metacache_stats(fixture.cache).bytes, 0, limits[i] / 8);
	}
}

static void
a_number_reused_within_a_second_inherits_no_access(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	for (fixture.uid = 1; fixture.uid < 5000; fixture.uid++) {
		insert_getattr("secret");
		assert_int_equal(cached_access("secret"), MISS);
		if (fixture.uid % 100 == 0)
			insert_access("secret", ACCESS3_READ);
	}
}

static void
an_active_user_is_not_evicted(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	fixture.uid = 1;
	insert_access("own", ACCESS3_READ);
	for (uint32_t uid = FIRST_UID; uid < FIRST_UID + 5000; uid++) {
		fixture.uid = uid;
		insert_getattr("public");
		fixture.uid = 1;
		assert_int_equal(cached_access("own"), ACCESS3_READ);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_users_get_hits_and_inherit_no_access),
		cmocka_unit_test(a_number_reused_within_a_second_inherits_no_access),
		cmocka_unit_test(an_active_user_is_not_evicted),
	};

	return cmocka_run_group_tests(tests, NULL, fixture_close);
}
