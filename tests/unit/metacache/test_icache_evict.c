/* Tests which inodes stay cached when datasets and scans compete for memory. */
#include <stdio.h>

#include "tests/unit/metacache/meta_fixture.h"

#define DATASET 3500 /* files; they take well over half a MiB */

/* Opens every file once, spread over a minute. Returns the hit rate in percent. */
static unsigned
run_epoch(const char *prefix, unsigned files)
{
	unsigned hits = 0;
	char handle[32];

	for (unsigned i = 0; i < files; i++) {
		snprintf(handle, sizeof(handle), "%s%u", prefix, i);
		fixture.now += SECONDS(60) / files;
		if (cached_size(handle) != MISS)
			hits++;
		else
			insert_getattr(handle);
		assert_true(metacache_stats(fixture.cache).bytes <= MIB);
	}
	return hits * 100 / files;
}

static void
a_scan_does_not_evict_a_dataset_in_use(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	run_epoch("set", DATASET);
	assert_int_equal(metacache_stats(fixture.cache).full_at, 0);
	for (char scan[] = "a"; scan[0] < 'k'; scan[0]++) {
		run_epoch(scan, 4 * DATASET);
		assert_int_equal(run_epoch("set", DATASET), 100);
	}
	assert_int_not_equal(metacache_stats(fixture.cache).full_at, 0);
}

static void
a_dataset_that_does_not_fit_keeps_the_part_that_does(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	run_epoch("set", 3 * DATASET);
	for (int i = 0; i < 10; i++)
		assert_in_range(run_epoch("set", 3 * DATASET), 40, 60);
}

static void
an_idle_dataset_is_replaced(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	run_epoch("old", 2 * DATASET);
	run_epoch("old", 2 * DATASET);
	fixture.now += SECONDS(600);
	run_epoch("new", DATASET);
	run_epoch("new", DATASET);
	assert_in_range(run_epoch("new", DATASET), 95, 100);
}

static void
absent_names_stay_within_the_limit_and_a_drop_frees_them(void **state)
{
	nfs_fh3 root = fh("/");
	char name[32];

	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	for (unsigned i = 0; i < 200000; i++) {
		snprintf(name, sizeof(name), "%u", i);
		insert_lookup("/", name, NULL);
	}
	assert_in_range(metacache_stats(fixture.cache).bytes, MIB / 2, MIB);
	assert_int_equal(cached_lookup("/", "0"), NFS3ERR_NOENT);
	metacache_drop(fixture.export, &root, ++fixture.now);
	metacache_sweep(fixture.cache);
	assert_in_range(metacache_stats(fixture.cache).bytes, 0, 1024);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		META_TEST(a_scan_does_not_evict_a_dataset_in_use),
		META_TEST(a_dataset_that_does_not_fit_keeps_the_part_that_does),
		META_TEST(an_idle_dataset_is_replaced),
		META_TEST(absent_names_stay_within_the_limit_and_a_drop_frees_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
