/*
 * These tests check that the work on a file under its shard's lock is bounded, however large it is.
 */
#include "tests/unit/nfs/check.h"

#include "proxy/blocks/admit.h"
#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/blocks/sweep.h"
#include "proxy/lib/memory.h"

#define KEY 1
#define BLOCKS 100000
#define BLOCKS_PER_SEGMENT 50
#define SEGMENTS (BLOCKS / BLOCKS_PER_SEGMENT)
#define FILE_BYTES ((uint64_t)BLOCKS * BLOCK_SIZE)
#define COPY_SIZE 512

static const struct file_label first_label = { { { 1 } }, 0, 0 }, other_label = { { { 2 } }, 1, 1 };
static struct mem_budget budget;
static struct block_index *cache;
static struct disk_flags disk_flags[2];
static struct segment segments[SEGMENTS];

static struct cache_range
block_range(uint64_t version, uint64_t block, uint32_t size)
{
	return (struct cache_range){ KEY, version, block * BLOCK_SIZE, size };
}

static int
open_index(void **state)
{
	(void)state;
	mem_budget_init(&budget, 1 << 30);
	cache = index_new(1 << 30, &budget);
	disk_flags[0].readable = disk_flags[1].readable = true;
	for (uint32_t i = 0; i < SEGMENTS; i++)
		segments[i] = (struct segment){ .disk = &disk_flags[i % 2], .number = i };
	return 0;
}

/* index_free() asserts that the totals have returned to 0. */
static int
close_index(void **state)
{
	(void)state;
	index_free(cache);
	return budget.used != 0;
}

static void
fill_disks(void)
{
	for (uint64_t block = 0; block < BLOCKS; block++)
		index_disk_load_record(
			cache,
			&(struct segment_entry){ .range = block_range(1, block, BLOCK_SIZE),
						 .digest = first_label.digest },
			&segments[block / BLOCKS_PER_SEGMENT], &first_label, 0);
	assert_int_equal(cache->cached[TIER_DISK], FILE_BYTES);
}

static void
add_copy(struct cache_range range, bool resident)
{
	struct buffer *buffer = must(buffer_new(range.size));
	struct fill_data fill_data = { buffer, buffer->data, range.size, .resident = resident,
				       .unread = !resident };
	struct fill_reservation reservation;

	if (resident)
		assert_true(block_evict_reserve_memory(
			cache, (struct space_request){ .evict = EVICT_IDLE },
			fill_data_cost(&fill_data), 0));
	assert_int_equal(admit_reserve(cache,
				       &(struct fill_spec){
					       .range = range, .label = first_label, .fill_id = 1 },
				       0, &reservation),
			 RESERVE_OK);
	assert_true(admit_insert(cache, &reservation, &fill_data, 0));
	buffer_release(buffer);
}

static bool
is_cached(struct cache_range range)
{
	struct read_plan plan;

	read_plan_make(cache, range, NULL, 0, &plan);
	read_plan_clear(&plan);
	return plan.status == PLAN_FOUND;
}

static size_t
blocks_left(void)
{
	return cache->shards[0].blocks.count;
}

static unsigned
count_dirty(void)
{
	unsigned count = 0;

	for (size_t i = 0; i < SEGMENTS; i++)
		count += segments[i].dirty;
	return count;
}

static void
a_changed_file_is_gone_at_once_and_freed_later(void **state)
{
	(void)state;
	for (int by_us = 0; by_us < 2; by_us++) {
		fill_disks();
		if (by_us)
			index_invalidate_file(cache, KEY, 1);
		/* This host's own change may leave the version as it was. */
		add_copy(block_range(by_us ? 1 : 2, 7, COPY_SIZE), true);
		assert_true(blocks_left() >= BLOCKS - INDEX_STEP);
		assert_int_equal(cache->accounts[0].cached, COPY_SIZE);
		for (uint64_t block = 0; block < BLOCKS; block++)
			assert_false(is_cached(block_range(1, block, BLOCK_SIZE)));

		index_finish_deferred(cache);
		assert_int_equal(blocks_left(), 1);
		assert_true(is_cached(block_range(by_us ? 1 : 2, 7, COPY_SIZE)));
		for (size_t i = 0; i < SEGMENTS; i++)
			assert_true(segments[i].dirty && segments[i].live == 0);
		index_invalidate_file(cache, KEY, 1);
	}
}

static void
removing_a_segment_reaches_a_discarded_file(void **state)
{
	(void)state;
	fill_disks();
	index_invalidate_file(cache, KEY, 1);
	sweep_drop_records(cache, &disk_flags[0], &segments[0]);
	assert_int_equal(segments[0].live, 0);
}

static void
the_memory_of_a_discarded_file_can_be_evicted(void **state)
{
	size_t before;

	(void)state;
	for (uint64_t block = 0; block < 10000; block++)
		add_copy(block_range(1, block, COPY_SIZE), block % 2 == 0);
	index_invalidate_file(cache, KEY, 1);
	before = blocks_left();
	cache->memory_limit = cache->bytes + cache->resident;
	add_copy(block_range(2, 0, COPY_SIZE), true);
	assert_in_range(blocks_left(), before - INDEX_STEP, before);
	block_evict_expired(cache, MSEC32_HOUR);
	assert_int_equal(budget.used, 0);
}

static void
a_new_label_counts_at_once_and_reaches_the_disks_later(void **state)
{
	struct locked_shard locked;

	(void)state;
	fill_disks();
	locked = index_lock_file(cache, KEY);
	index_set_label(&locked, &other_label);
	index_set_datasets(&locked, 1);
	index_unlock_file(&locked);
	assert_in_range(count_dirty(), 1, INDEX_STEP / BLOCKS_PER_SEGMENT + 2);
	assert_int_equal(cache->accounts[0].cached, 0);
	assert_int_equal(cache->accounts[1].cached, FILE_BYTES);
	assert_int_equal(cache->groups[1].cached[TIER_DISK], FILE_BYTES);

	/* The deferred walk must continue even though the block at which it paused is removed. */
	for (uint64_t block = BLOCKS - 2 * INDEX_STEP; block < BLOCKS; block++) {
		struct disk_location location =
			segment_location(&segments[block / BLOCKS_PER_SEGMENT], 0,
					 block_range(1, block, BLOCK_SIZE));

		assert_true(index_disk_drop_record(cache, &location));
	}
	index_finish_deferred(cache);
	assert_int_equal(count_dirty(), SEGMENTS);
	assert_int_equal(cache->deferred, 0);
}

static void
data_on_an_unreadable_disk_does_not_count_as_cached(void **state)
{
	struct locked_shard locked;

	(void)state;
	fill_disks();
	locked = index_lock_file(cache, KEY);
	assert_int_equal(index_cached_bytes(&locked), FILE_BYTES);
	disk_flags[1].readable = false;
	assert_int_equal(index_cached_bytes(&locked), FILE_BYTES / 2);
	index_unlock_file(&locked);
}

static void
one_request_under_a_lowered_quota_evicts_little(void **state)
{
	struct space_request space = { .evict = EVICT_UNPROTECTED };

	(void)state;
	fill_disks();
	cache->accounts[0].quota = FILE_BYTES;
	assert_true(block_evict_reserve_quota(cache, space, BLOCK_SIZE, 0));
	block_evict_release_quota(cache, space, BLOCK_SIZE);
	assert_int_equal(blocks_left(), BLOCKS - 1);
	cache->accounts[0].quota = BLOCK_SIZE;
	assert_false(block_evict_reserve_quota(cache, space, BLOCK_SIZE, 0));
	assert_in_range(blocks_left(), BLOCKS - INDEX_STEP, BLOCKS - 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_index, close_index)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_changed_file_is_gone_at_once_and_freed_later),
		TEST(removing_a_segment_reaches_a_discarded_file),
		TEST(the_memory_of_a_discarded_file_can_be_evicted),
		TEST(a_new_label_counts_at_once_and_reaches_the_disks_later),
		TEST(data_on_an_unreadable_disk_does_not_count_as_cached),
		TEST(one_request_under_a_lowered_quota_evicts_little),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
