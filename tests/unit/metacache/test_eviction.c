#include <stdio.h>

#include "tests/unit/metacache/rig.h"

#define DATASET 3500 /* files, which take well over half of a MiB */

/* Opens every file once, over a minute. Returns the hits in percent. */
static unsigned
epoch(const char *prefix, unsigned files)
{
	unsigned hits = 0;
	char handle[32];

	for (unsigned i = 0; i < files; i++) {
		snprintf(handle, sizeof(handle), "%s%u", prefix, i);
		rig.now += SECONDS(60) / files;
		if (ask_size(handle) != MISS)
			hits++;
		else
			tell_getattr(handle);
		assert_true(metacache_stats(rig.cache).bytes <= MIB);
	}
	return hits * 100 / files;
}

static void
a_scan_leaves_a_dataset_in_use_alone(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	epoch("set", DATASET);
	assert_int_equal(metacache_stats(rig.cache).crowded_at, 0);
	for (char scan[] = "a"; scan[0] < 'k'; scan[0]++) {
		epoch(scan, 4 * DATASET);
		assert_int_equal(epoch("set", DATASET), 100);
	}
	assert_int_not_equal(metacache_stats(rig.cache).crowded_at, 0);
}

static void
a_dataset_that_does_not_fit_keeps_the_part_that_does(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	epoch("set", 3 * DATASET);
	for (int i = 0; i < 10; i++)
		assert_in_range(epoch("set", 3 * DATASET), 40, 60);
}

static void
an_idle_dataset_is_replaced(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	epoch("old", 2 * DATASET);
	epoch("old", 2 * DATASET);
	rig.now += SECONDS(600);
	epoch("new", DATASET);
	epoch("new", DATASET);
	assert_in_range(epoch("new", DATASET), 95, 100);
}

static void
absent_names_stay_within_the_limit_and_a_drop_frees_them(void **state)
{
	nfs_fh3 root = fh("/");
	char name[32];

	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	for (unsigned i = 0; i < 200000; i++) {
		snprintf(name, sizeof(name), "%u", i);
		tell_lookup("/", name, NULL);
	}
	assert_in_range(metacache_stats(rig.cache).bytes, MIB / 2, MIB);
	assert_int_equal(ask_lookup("/", "0"), NFS3ERR_NOENT);
	metacache_drop(rig.volume, &root, ++rig.now);
	metacache_sweep(rig.cache);
	assert_in_range(metacache_stats(rig.cache).bytes, 0, 1024);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_scan_leaves_a_dataset_in_use_alone, rig_close),
		cmocka_unit_test_teardown(a_dataset_that_does_not_fit_keeps_the_part_that_does,
					  rig_close),
		cmocka_unit_test_teardown(an_idle_dataset_is_replaced, rig_close),
		cmocka_unit_test_teardown(absent_names_stay_within_the_limit_and_a_drop_frees_them,
					  rig_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
