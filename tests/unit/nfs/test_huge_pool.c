/* Checks that pooled buffers never overlap, and that the pool reuses and returns its memory. */
#include "tests/unit/nfs/check.h"

#include <sys/mman.h>
#include <unistd.h>

#include "nfs/huge_pool.h"

#define POOL_SIZE (4 << 20)

static struct buffer *
filled_buffer(struct huge_pool *pool, size_t size, char byte)
{
	struct buffer *buffer = buffer_new_pooled(pool, size);

	memset(buffer->data, byte, size);
	return buffer;
}

static void
check_and_release(struct buffer *buffer, char byte)
{
	assert_int_equal(buffer->data[0], byte);
	assert_int_equal(memcmp(buffer->data, buffer->data + 1, buffer->size - 1), 0);
	buffer_release(buffer);
}

static void
buffers_never_overlap_and_all_room_comes_back(void **state)
{
	struct huge_pool *pool = huge_pool_new(POOL_SIZE);
	struct buffer *buffers[40] = { 0 }, *whole;
	unsigned seed = 1, pooled = 0, rounds = 2000;

	(void)state;
	for (unsigned round = 0; round < rounds; round++) {
		size_t i = (size_t)rand_r(&seed) % COUNT(buffers);

		/* The sizes lie around multiples of the pool's unit. */
		size_t size = 32768 * (1 + (size_t)rand_r(&seed) % 6) - (size_t)rand_r(&seed) % 64;

		if (buffers[i] != NULL)
			check_and_release(buffers[i], (char)i);
		buffers[i] = filled_buffer(pool, size, (char)i);
		pooled += buffers[i]->pooled;
	}
	/* The pool was often full, and then malloc() took over. */
	assert_in_range(pooled, rounds / 2, rounds - 1);
	for (size_t i = 0; i < COUNT(buffers); i++)
		check_and_release(buffers[i], (char)i);
	whole = filled_buffer(pool, POOL_SIZE - 64, 1);
	assert_true(whole->pooled);
	assert_null(huge_pool_alloc(pool, 1));
	buffer_release(whole);
	huge_pool_free(pool);
}

static bool
is_resident(char *address)
{
	size_t page = (size_t)getpagesize();
	unsigned char flags;

	assert_int_equal(mincore(address - (uintptr_t)address % page, 1, &flags), 0);
	return (flags & 1) != 0;
}

static void
only_an_idle_pool_returns_its_pages(void **state)
{
	struct huge_pool *pool = huge_pool_new(POOL_SIZE);
	struct buffer *buffer = filled_buffer(pool, 100000, 7);
	char *data = buffer->data;

	(void)state;
	for (int i = 0; i < 3; i++)
		huge_pool_trim(pool);
	check_and_release(buffer, 7);
	huge_pool_trim(pool);
	assert_true(is_resident(data));
	huge_pool_trim(pool);
	assert_false(is_resident(data));
	buffer = filled_buffer(pool, 100000, 8);
	assert_ptr_equal(buffer->data, data);
	check_and_release(buffer, 8);
	huge_pool_free(pool);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(buffers_never_overlap_and_all_room_comes_back),
		cmocka_unit_test(only_an_idle_pool_returns_its_pages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
