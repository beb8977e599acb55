/* Tests the catalog's slots, pins and file, and the space that a warm-up asks for. */
#include <glob.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/tasks/catalog.h"
#include "proxy/tasks/warmup.h"

#define CATALOG_FIXTURES SOURCE_DIR "/tests/unit/tasks/format-1"

#define ADA 1000
#define BOB 1001

static struct catalog catalog;
static const struct pin_terms unpinned = { .owner = ADA, .user = ADA };
static const struct pin_filter all = { .datasets = UINT64_MAX };

static int
clear(void **state)
{
	(void)state;
	catalog_clear(&catalog);
	return 0;
}

/* Registers "sets/NUMBER", and returns its slot, or -1 if it is refused. */
static int
register_dataset(int number, struct pin_terms terms, uint64_t busy)
{
	char path[32];
	struct dataset_spec spec = { .name = { 1, path, 0 } };

	snprintf(path, sizeof(path), "sets/%d", number);
	if (catalog_register(&catalog, &spec, 1, &terms, busy, 1000 - number) != NULL)
		return -1;
	return (int)spec.slot;
}

static void
a_dataset_stays_pinned_until_its_last_pin_is_released(void **state)
{
	struct pin_filter first = { UINT64_MAX, "job-1", 0 };

	(void)state;
	register_dataset(0, (struct pin_terms){ 0, ADA, true, "job-1", 0 }, 0);
	register_dataset(0, (struct pin_terms){ 0, BOB, true, "job-2", 50 }, 0);
	register_dataset(0, (struct pin_terms){ 0, BOB, true, "job-2", 90 }, 0);
	assert_int_equal(catalog.pin_count, 2);
	assert_int_equal(catalog_unpin(&catalog, &first, ADA), 0);
	assert_int_equal(catalog_unpin(&catalog, &first, 0), 1);
	assert_int_equal(catalog_expire(&catalog, 89), 0);
	catalog_forget(&catalog, UINT64_MAX);
	assert_int_equal(catalog_pinned(&catalog), 1);
	assert_int_equal(catalog_expire(&catalog, 90), 1);
	assert_int_equal(catalog_pinned(&catalog), 0);
	assert_int_equal(catalog_visible_to(&catalog, BOB), 1);
	assert_int_equal(catalog_visible_to(&catalog, BOB + 1), 0);
}

static void
the_oldest_unused_dataset_is_replaced(void **state)
{
	(void)state;
	for (int i = 0; i < BLOCKS_MAX_DATASETS; i++)
		assert_int_equal(register_dataset(i, unpinned, 0), i);
	assert_int_equal(register_dataset(63, (struct pin_terms){ .pinned = true }, 0), 63);
	assert_int_equal(register_dataset(64, unpinned, DATASET_BIT(62)), 61);
	assert_int_equal(catalog_below(&catalog, 1, "sets/61"), 0);
	assert_int_equal(register_dataset(65, unpinned, UINT64_MAX >> 1), -1);
}

static void
some_pins_are_reserved_for_root(void **state)
{
	(void)state;
	for (int i = 0; i < 48; i++) {
		uint32_t uid = ADA + (uint32_t)i / CATALOG_MAX_PINS_PER_USER;

		assert_int_equal(
			register_dataset(i, (struct pin_terms){ uid, uid, true, "", 0 }, 0), i);
	}
	assert_int_equal(register_dataset(0, (struct pin_terms){ ADA, ADA, true, "more", 0 }, 0),
			 -1);
	assert_int_equal(register_dataset(0, (struct pin_terms){ ADA, ADA, true, "", 5 }, 0), 0);
	assert_int_equal(register_dataset(48, (struct pin_terms){ 7, 7, true, "", 0 }, 0), -1);
	assert_int_equal(register_dataset(47, (struct pin_terms){ 7, 7, true, "", 0 }, 0), 47);
	assert_int_equal(register_dataset(48, (struct pin_terms){ 0, 7, true, "", 0 }, 0), 48);
	assert_int_equal(catalog_unpin(&catalog, &all, 7), 1);
}

/* Loads the catalog from a file with this text. Returns false if the file was set aside. */
static bool
load(const char *text, size_t size)
{
	char dir[] = "/tmp/nfsplus-catalog-XXXXXX", pattern[PATH_MAX];
	char *contents = strndup(text, size);
	glob_t files;
	bool loaded;

	assert_non_null(mkdtemp(dir));
	assert_true(state_file_write(dir, "datasets.json", contents));
	state_file_close(catalog_file_open(dir, NULL, &catalog));
	snprintf(pattern, sizeof(pattern), "%s/datasets.json*", dir);
	assert_int_equal(glob(pattern, 0, NULL, &files), 0);
	loaded = strstr(files.gl_pathv[0], ".damaged-") == NULL;
	assert_int_equal(unlink(files.gl_pathv[0]), 0);
	assert_int_equal(rmdir(dir), 0);
	globfree(&files);
	free(contents);
	return loaded;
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
	assert_true(load(text, size));
	assert_int_equal(catalog.datasets[0].size.bytes, 147897477120);
	assert_string_equal(catalog.pins[0].terms.tag, "job-17");
	assert_string_equal(catalog.datasets[63].name.path, "caf\xe9");
	printed = catalog_file_encode(&catalog);
	assert_string_equal(printed, text);
	free(printed);

	catalog_clear(&catalog);
	assert_false(load(text, size - 1));
	strstr(text, "\"slot\": 63")[9] = '4';
	assert_false(load(text, size));
	assert_int_equal(catalog_visible_to(&catalog, 0) | catalog.pin_count, 0);
}

static struct warmup *
new_selective_warmup(const char *first, const char *second)
{
	struct warmup *warmup = calloc(1, sizeof(*warmup));

	warmup->selective = true;
	warmup_add(warmup, 1, first, (struct cache_usage){ 1, 60 });
	warmup_add(warmup, 1, second, (struct cache_usage){ 1, 40 });
	warmup->demand.unpinned[3] = warmup->datasets[0].size;
	return warmup;
}

static void
two_warmups_of_one_list_need_its_space_once(void **state)
{
	static struct dataset_usage usage;
	struct warmup *one = new_selective_warmup("sets/ab/1", "sets/a/2");
	struct warmup *two = new_selective_warmup("sets/a/2", "sets/ab/1");
	struct cache_usage wanted[BLOCKS_MAX_ACCOUNTS] = { 0 };

	(void)state;
	assert_string_equal(one->datasets[0].name.path, "sets");
	assert_null(catalog_register(&catalog, one->datasets, 1,
				     &(struct pin_terms){ .pinned = true }, 0, 1));
	usage.datasets[0] = (struct cache_usage){ 1, 60 };
	assert_int_equal(warmup_space_needed(two, &catalog, &usage, 0, wanted), 1);
	assert_int_equal(wanted[3].bytes, 40);
	warmup_space_needed(one, &catalog, &usage, 1, wanted);
	assert_int_equal(wanted[3].bytes, 40);
	warmup_free(one);
	warmup_free(two);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_dataset_stays_pinned_until_its_last_pin_is_released,
					  clear),
		cmocka_unit_test_teardown(the_oldest_unused_dataset_is_replaced, clear),
		cmocka_unit_test_teardown(some_pins_are_reserved_for_root, clear),
		cmocka_unit_test_teardown(format_1_is_read_and_written, clear),
		cmocka_unit_test_teardown(two_warmups_of_one_list_need_its_space_once, clear),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
