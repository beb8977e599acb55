/* The table of credentials, and the answers of one object, when they are full. */
#include "metacache/users.h"
#include "tests/unit/metacache/rig.h"

#define FIRST_UID 1000
#define MANY (3 * USERS_MAX)

/* So many new users come in a second. */
#define RATE 100

static void
next_user(void)
{
	rig.uid++;
	rig.now += SECONDS(1) / RATE;
}

static void
new_users_get_hits_and_no_earlier_users_yes(void **state)
{
	static const uint64_t limits[] = { MIB, 64 * MIB };

	(void)state;
	for (size_t i = 0; i < COUNT(limits); i++) {
		rig_open(limits[i], FOREVER, NULL, 0);
		for (rig.uid = 1; rig.uid < 60; next_user())
			tell_access("secret", ACCESS3_READ);
		for (rig.uid = FIRST_UID; rig.uid < FIRST_UID + MANY; next_user()) {
			assert_int_equal(ask_size("public"), MISS);
			tell_access("public", ACCESS3_READ);
			assert_int_equal(ask_access("public"), ACCESS3_READ);
			assert_int_equal(ask_access("secret"), MISS);
		}
		rig.uid = 1;
		assert_int_equal(ask_size("public"), MISS);
		assert_in_range(metacache_stats(rig.cache).bytes, 0, limits[i] / 8);
	}
}

static void
a_number_that_changes_owners_within_a_second_brings_no_yes(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	for (rig.uid = 1; rig.uid < 5000; rig.uid++) {
		tell_getattr("secret");
		assert_int_equal(ask_access("secret"), MISS);
		if (rig.uid % 100 == 0)
			tell_access("secret", ACCESS3_READ);
	}
}

static void
a_user_who_keeps_calling_stays(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	rig.uid = 1;
	tell_access("own", ACCESS3_READ);
	for (uint32_t uid = FIRST_UID; uid < FIRST_UID + 5000; uid++) {
		rig.uid = uid;
		tell_getattr("public");
		rig.uid = 1;
		assert_int_equal(ask_access("own"), ACCESS3_READ);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_users_get_hits_and_no_earlier_users_yes),
		cmocka_unit_test(a_number_that_changes_owners_within_a_second_brings_no_yes),
		cmocka_unit_test(a_user_who_keeps_calling_stays),
	};

	return cmocka_run_group_tests(tests, NULL, rig_close);
}
