/* Tests writing and reading the entries of READDIR and READDIRPLUS replies. */
#include "tests/unit/nfs/check.h"

#include "nfs/listing.h"
#include "nfs/shape.h"

static void
fill_and_read(bool plus, size_t capacity)
{
	struct listing_entry entry = {
		11, "hello", 5, 22, { .attributes_follow = 1 }, { 1, { { { 3, "abc" } } } }
	};
	size_t each = plus ? 132 : 32, count = 0, size;
	struct buffer *buffer = buffer_new(capacity);
	struct listing_cursor cursor;
	struct listing listing;

	memset(buffer->data, 0xff, capacity);
	listing_create(&cursor, buffer, plus);
	while (listing_add(&cursor, &entry))
		count++;
	listing_finish(&cursor, count % 2, &listing);
	assert_int_equal(count, (capacity - LISTING_END_SIZE) / each);
	assert_int_equal(listing.size, count * each + LISTING_END_SIZE);
	/* padding must not leak old bytes */
	assert_null(memchr(listing.entries, 0xff, listing.size));
	size = listing.size;
	assert_true(shape_check(plus ? "E" : "e", listing.entries, &size));

	listing_open(&cursor, &listing, plus);
	for (size_t i = 0; i < count; i++) {
		assert_true(listing_next(&cursor, &entry));
		assert_true(listing_entry_is(&entry, "hello"));
		assert_false(listing_entry_is(&entry, "hell"));
		assert_int_equal(entry.cookie, 22);
		assert_int_equal(entry.handle.handle_follows, plus);
	}
	assert_false(listing_next(&cursor, &entry));
	assert_int_equal(cursor.eof, count % 2);
	buffer_release(buffer);
}

static void
whole_entries_fill_any_capacity(void **state)
{
	(void)state;
	for (size_t capacity = LISTING_END_SIZE; capacity < 420; capacity += 4) {
		fill_and_read(false, capacity);
		fill_and_read(true, capacity);
	}
}

static void
capacity_excludes_the_header(void **state)
{
	static const struct {
		uint32_t attributes, count, capacity;
	} rows[] = {
		{ 0, 0, 0 }, { 0, 16, 0 }, { 0, 103, 84 }, { 1, 100, 0 }, { 1, 4096, 3996 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct listing listing = { .dir_attributes.attributes_follow = rows[i].attributes };

		assert_int_equal(listing_capacity(&listing, rows[i].count), rows[i].capacity);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whole_entries_fill_any_capacity),
		cmocka_unit_test(capacity_excludes_the_header),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
