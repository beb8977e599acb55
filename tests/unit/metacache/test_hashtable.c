/* Tests the hash table as it grows. */
#include "metacache/hashtable.h"
#include "tests/unit/nfs/check.h"

struct test_hash_item {
	struct hashtable_item hash_item;
	uint64_t hash;
};

static uint64_t
hash_of(const struct hashtable_item *chain)
{
	return ((const struct test_hash_item *)chain)->hash;
}

static bool
contains(const struct hashtable *table, const struct test_hash_item *item)
{
	const struct hashtable_item *chain = hashtable_chain(table, item->hash);

	while (chain != NULL && chain != &item->hash_item)
		chain = chain->next;
	return chain != NULL;
}

static void
items_are_found_at_every_size(void **state)
{
	static struct test_hash_item items[600];
	struct hashtable table = { 0 };

	(void)state;
	for (size_t i = 0; i < COUNT(items); i++) {
		items[i].hash = i / 2 * UINT64_C(0x9e3779b97f4a7c15) >> 7;
		assert_false(contains(&table, &items[i]));
		assert_true(hashtable_insert(&table, &items[i].hash_item, items[i].hash, hash_of));
		assert_int_equal(table.bucket_count, i + 1);
		for (size_t j = 0; j <= i; j++)
			assert_true(contains(&table, &items[j]));
	}
	for (size_t i = 0; i < COUNT(items); i += 3)
		hashtable_remove(&table, &items[i].hash_item, items[i].hash);
	for (size_t i = 0; i < COUNT(items); i++)
		assert_int_equal(contains(&table, &items[i]), i % 3 != 0);
	assert_int_equal(table.count, 400);
	assert_ptr_equal(hashtable_find(&table, items[0].hash, hash_of), &items[1].hash_item);
	assert_null(hashtable_find(&table, items[0].hash + (UINT64_C(1) << 63), hash_of));
	hashtable_clear(&table);
}

/* A scan that drops its lock between buckets relies on this, so as to miss no item. */
static void
growth_moves_items_only_from_the_parent_to_the_new_bucket(void **state)
{
	(void)state;
	for (size_t size = 1; size < 130; size++) {
		for (uint64_t hash = 0; hash < 512; hash++) {
			if (hashtable_bucket(hash, size) == hashtable_bucket(hash, size + 1))
				continue;
			assert_int_equal(hashtable_bucket(hash, size),
					 hashtable_parent_bucket(size));
			assert_int_equal(hashtable_bucket(hash, size + 1), size);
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
