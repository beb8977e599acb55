#include "metacache/table.h"
#include "tests/unit/nfs/check.h"

struct item {
	struct table_link link;
	uint64_t hash;
};

static uint64_t
hash_of(const struct table_link *link)
{
	return ((const struct item *)link)->hash;
}

static bool
has(const struct table *table, const struct item *item)
{
	const struct table_link *link = table_chain(table, item->hash);

	while (link != NULL && link != &item->link)
		link = link->next;
	return link != NULL;
}

static void
items_are_found_at_every_size(void **state)
{
	static struct item items[600];
	struct table table = { 0 };

	(void)state;
	for (size_t i = 0; i < COUNT(items); i++) {
		items[i].hash = i / 2 * UINT64_C(0x9e3779b97f4a7c15) >> 7;
		assert_false(has(&table, &items[i]));
		assert_true(table_insert(&table, &items[i].link, items[i].hash, hash_of));
		assert_int_equal(table.size, i + 1);
		for (size_t j = 0; j <= i; j++)
			assert_true(has(&table, &items[j]));
	}
	for (size_t i = 0; i < COUNT(items); i += 3)
		table_remove(&table, &items[i].link, items[i].hash);
	for (size_t i = 0; i < COUNT(items); i++)
		assert_int_equal(has(&table, &items[i]), i % 3 != 0);
	assert_int_equal(table.count, 400);
	table_clear(&table);
}

/* A walk that lets go of the lock between buckets relies on it. */
static void
growth_moves_items_only_from_the_parent_to_the_new_bucket(void **state)
{
	(void)state;
	for (size_t size = 1; size < 130; size++) {
		for (uint64_t hash = 0; hash < 512; hash++) {
			if (table_bucket(hash, size) == table_bucket(hash, size + 1))
				continue;
			assert_int_equal(table_bucket(hash, size), table_parent_bucket(size));
			assert_int_equal(table_bucket(hash, size + 1), size);
		}
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(items_are_found_at_every_size),
		cmocka_unit_test(growth_moves_items_only_from_the_parent_to_the_new_bucket),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
