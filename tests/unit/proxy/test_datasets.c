/* The catalog of datasets: slots, pins, its file, and the room that a warm-up asks for. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "proxy/datasets/format.h"
#include "proxy/tasks/warmup.h"

#define ADA 1000
#define BOB 1001

static struct catalog catalog;
static const struct lease unpinned = { .owner = ADA, .user = ADA };
static const struct pin_filter all = { .datasets = UINT64_MAX };

static int
clear(void **state)
{
	(void)state;
	catalog_clear(&catalog);
	return 0;
}

/* Returns the slot of the dataset with that number, or -1 if it is refused. */
static int
enrol(int number, struct lease lease, uint64_t busy)
{
	char path[32];
	struct candidate candidate = { .name = { 1, path, 0 } };

	snprintf(path, sizeof(path), "sets/%d", number);
	if (catalog_enrol(&catalog, &candidate, 1, &lease, busy, 1000 - number) != NULL)
		return -1;
	return (int)candidate.slot;
}

static void
a_dataset_stays_pinned_until_its_last_pin_goes(void **state)
{
	struct pin_filter first = { UINT64_MAX, "job-1", 0 };

	(void)state;
	enrol(0, (struct lease){ 0, ADA, true, "job-1", 0 }, 0);
	enrol(0, (struct lease){ 0, BOB, true, "job-2", 50 }, 0);
	enrol(0, (struct lease){ 0, BOB, true, "job-2", 90 }, 0);
	assert_int_equal(catalog.pin_count, 2);
	assert_int_equal(catalog_unpin(&catalog, &first, ADA), 0);
	assert_int_equal(catalog_unpin(&catalog, &first, 0), 1);
	assert_int_equal(catalog_expire(&catalog, 89), 0);
	catalog_forget(&catalog, UINT64_MAX);
	assert_int_equal(catalog_pinned(&catalog), 1);
	assert_int_equal(catalog_expire(&catalog, 90), 1);
	assert_int_equal(catalog_pinned(&catalog), 0);
	assert_int_equal(catalog_seen_by(&catalog, BOB), 1);
	assert_int_equal(catalog_seen_by(&catalog, BOB + 1), 0);
}

static void
the_oldest_that_is_not_in_use_gives_up_its_slot(void **state)
{
	(void)state;
	for (int i = 0; i < BLOCKS_MAX_DATASETS; i++)
		assert_int_equal(enrol(i, unpinned, 0), i);
	assert_int_equal(enrol(63, (struct lease){ .pinned = true }, 0), 63);
	assert_int_equal(enrol(64, unpinned, SLOT_BIT(62)), 61);
	assert_int_equal(catalog_below(&catalog, 1, "sets/61"), 0);
	assert_int_equal(enrol(65, unpinned, UINT64_MAX >> 1), -1);
}

static void
users_leave_room_for_root(void **state)
{
	(void)state;
	for (int i = 0; i < 48; i++) {
		uint32_t uid = ADA + (uint32_t)i / CATALOG_MAX_PINS_OF_A_USER;

		assert_int_equal(enrol(i, (struct lease){ uid, uid, true, "", 0 }, 0), i);
	}
	assert_int_equal(enrol(0, (struct lease){ ADA, ADA, true, "more", 0 }, 0), -1);
	assert_int_equal(enrol(0, (struct lease){ ADA, ADA, true, "", 5 }, 0), 0);
	assert_int_equal(enrol(48, (struct lease){ 7, 7, true, "", 0 }, 0), -1);
	assert_int_equal(enrol(47, (struct lease){ 7, 7, true, "", 0 }, 0), 47);
	assert_int_equal(enrol(48, (struct lease){ 0, 7, true, "", 0 }, 0), 48);
	assert_int_equal(catalog_unpin(&catalog, &all, 7), 1);
}

static const char *
parse(char *text, size_t size)
{
	FILE *file = fmemopen(text, size, "r");
	const char *fault = catalog_parse(&catalog, file);

	fclose(file);
	return fault;
}

static void
format_1_is_read_and_written(void **state)
{
	FILE *file = fopen(CATALOG_FIXTURES "/datasets.json", "re");
	char text[2048] = "", *printed;
	size_t size;

	(void)state;
	assert_non_null(file);
	size = fread(text, 1, sizeof(text) - 1, file) - 1;
	fclose(file);
	text[size] = '\0';
	assert_null(parse(text, size));
	assert_int_equal(catalog.datasets[0].size.bytes, 147897477120);
	assert_string_equal(catalog.pins[0].lease.tag, "job-17");
	assert_string_equal(catalog.datasets[63].name.path, "caf\xe9");
	printed = catalog_print(&catalog);
	assert_string_equal(printed, text);
	free(printed);

	catalog_clear(&catalog);
	assert_non_null(parse(text, size - 1));
	strstr(text, "\"slot\": 63")[9] = '4';
	assert_non_null(parse(text, size));
	assert_int_equal(catalog_seen_by(&catalog, 0) | catalog.pin_count, 0);
}

static struct warmup *
selection_of(const char *first, const char *second)
{
	struct warmup *warmup = calloc(1, sizeof(*warmup));

	warmup->selective = true;
	warmup_add(warmup, 1, first, (struct cache_usage){ 1, 60 });
	warmup_add(warmup, 1, second, (struct cache_usage){ 1, 40 });
	warmup->demand.unpinned[3] = warmup->datasets[0].size;
	return warmup;
}

static void
two_jobs_that_load_one_list_need_its_room_once(void **state)
{
	static struct dataset_usage census;
	struct warmup *one = selection_of("sets/ab/1", "sets/a/2");
	struct warmup *two = selection_of("sets/a/2", "sets/ab/1");
	struct cache_usage wanted[BLOCKS_MAX_ACCOUNTS] = { 0 };

	(void)state;
	assert_string_equal(one->datasets[0].name.path, "sets");
	assert_null(
		catalog_enrol(&catalog, one->datasets, 1, &(struct lease){ .pinned = true }, 0, 1));
	census.datasets[0] = (struct cache_usage){ 1, 60 };
	assert_int_equal(warmup_want(two, &catalog, &census, 0, wanted), 1);
	assert_int_equal(wanted[3].bytes, 40);
	warmup_want(one, &catalog, &census, 1, wanted);
	assert_int_equal(wanted[3].bytes, 40);
	warmup_free(one);
	warmup_free(two);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_dataset_stays_pinned_until_its_last_pin_goes, clear),
		cmocka_unit_test_teardown(the_oldest_that_is_not_in_use_gives_up_its_slot, clear),
		cmocka_unit_test_teardown(users_leave_room_for_root, clear),
		cmocka_unit_test_teardown(format_1_is_read_and_written, clear),
		cmocka_unit_test_teardown(two_jobs_that_load_one_list_need_its_room_once, clear),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
