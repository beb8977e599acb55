/*
 * These tests check that the codecs of records and index entries reject damaged and misplaced
 * bytes.
 */
#include "tests/unit/nfs/check.h"

#include "proxy/blocks/segment.h"
#include "proxy/lib/memory.h"
#include "tests/unit/blocks/test_data.h"

#define NUMBER 9

static const struct segment_entry sample_entry = {
	.range = { 0x8102030405060708, 0x9112131415161718, 0x2122232425262728, 0x13233 },
	.position = 0x01424344,
	.export = 0xd1525354,
	.digest = { { 1, 2, 3, 4, 5, 6, 7, 0xfffe } },
	.datasets = 0xe162636465666768,
};

static void
flip(char *bytes, size_t bit)
{
	bytes[bit / 8] = (char)(bytes[bit / 8] ^ 1 << bit % 8);
}

static char *
encode(struct cache_range range)
{
	char *data = must(malloc(range.size)),
	     *record = must(malloc(segment_record_size(range.size)));

	write_expected_bytes(range, data);
	segment_record_encode(record, range, data);
	free(data);
	assert_true(has_expected_bytes(range, record));
	return record;
}

static bool
is_intact(struct cache_range range, const char *record)
{
	return segment_record_check(range, 0, range.size, record, record + range.size);
}

static void
every_flipped_bit_of_a_record_is_caught(void **state)
{
	static const uint32_t sizes[] = { 1, 241, SEGMENT_CHUNK + 1 };

	(void)state;
	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct cache_range range = { 1, 2, 3, sizes[i] };
		char *record = encode(range);

		for (size_t bit = 0; bit < (size_t)8 * segment_record_size(range.size); bit++) {
			flip(record, bit);
			assert_false(is_intact(range, record));
			flip(record, bit);
		}
		assert_true(is_intact(range, record));
		free(record);
	}
}

static void
a_record_is_rejected_under_another_range(void **state)
{
	static const struct cache_range range = { 1, 2, 3, 100 };
	static const struct cache_range others[] = { { 2, 2, 3, 100 },
						     { 1, 3, 3, 100 },
						     { 1, 2, 4, 100 },
						     { 2, 1, 3, 100 },
						     { 1, 2, 3, 99 } };
	char *record = encode(range);

	(void)state;
	for (size_t i = 0; i < COUNT(others); i++)
		assert_false(segment_record_check(others[i], 0, others[i].size, record,
						  record + range.size));
	free(record);
}

static void
a_chunk_is_checked_alone_and_only_in_its_place(void **state)
{
	static const struct cache_range range = { 1, 2, 0, 3 * SEGMENT_CHUNK };
	char *record = encode(range);

	(void)state;
	for (size_t chunk = 0; chunk < 3; chunk++)
		for (uint32_t place = 0; place < 3; place++)
			assert_int_equal(segment_record_check(
						 range, place * SEGMENT_CHUNK, SEGMENT_CHUNK,
						 record + chunk * SEGMENT_CHUNK,
						 record + range.size + chunk * SEGMENT_SUM_SIZE),
					 place == chunk);
	free(record);
}

static void
every_flipped_bit_of_an_entry_is_caught(void **state)
{
	char bytes[SEGMENT_ENTRY_SIZE] = "";
	struct segment_entry entry;

	(void)state;
	/* An entry of zeros is an erased one. */
	assert_false(segment_entry_decode(bytes, NUMBER, &entry));
	segment_entry_encode(bytes, NUMBER, &sample_entry);
	for (size_t bit = 0; bit < 8 * sizeof(bytes); bit++) {
		flip(bytes, bit);
		assert_false(segment_entry_decode(bytes, NUMBER, &entry));
		flip(bytes, bit);
	}
	assert_false(segment_entry_decode(bytes, NUMBER + 1, &entry));
	assert_true(segment_entry_decode(bytes, NUMBER, &entry));
	assert_true(entry.range.file == sample_entry.range.file &&
		    entry.range.version == sample_entry.range.version);
	assert_true(entry.range.offset == sample_entry.range.offset &&
		    entry.range.size == sample_entry.range.size);
	assert_true(entry.position == sample_entry.position && entry.export == sample_entry.export);
	assert_true(path_digest_equal(entry.digest, sample_entry.digest) &&
		    entry.datasets == sample_entry.datasets);
}

static void
an_invalid_entry_is_rejected_despite_its_checksum(void **state)
{
	static const struct {
		uint64_t offset;
		uint32_t size, position;
		bool valid;
	} rows[] = {
		{ 0, BLOCK_SIZE, SEGMENT_MAX_SIZE, true },
		{ 0, 1, SEGMENT_MAX_SIZE + 1, false },
		{ 0, 0, 0, false },
		{ 1, BLOCK_SIZE, 0, false },
		{ 1, UINT32_MAX, 0, false },
		{ INT64_MAX, 1, 0, true },
		{ (uint64_t)INT64_MAX + 1, 1, 0, false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct segment_entry entry = { .range = { 1, 2, rows[i].offset, rows[i].size },
					       .position = rows[i].position };
		char bytes[SEGMENT_ENTRY_SIZE];

		segment_entry_encode(bytes, NUMBER, &entry);
		assert_int_equal(segment_entry_decode(bytes, NUMBER, &entry), rows[i].valid);
	}
}

static void
only_canonical_segment_names_are_parsed(void **state)
{
	static const char *const others[] = { "",
					      "format",
					      "7.data",
					      "0000000007.index",
					      "0000000007.data~",
					      "+000000007.data",
					      "-000000001.data",
					      "4294967296.data" };
	uint32_t number;

	(void)state;
	for (size_t i = 0; i < COUNT(others); i++)
		assert_false(segment_parse_name(others[i], "data", &number));
	assert_true(segment_parse_name("0000000017.data", "data", &number));
	assert_int_equal(number, 17);
	assert_true(segment_parse_name("4294967295.index", "index", &number));
	assert_int_equal(number, UINT32_MAX);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_flipped_bit_of_a_record_is_caught),
		cmocka_unit_test(a_record_is_rejected_under_another_range),
		cmocka_unit_test(a_chunk_is_checked_alone_and_only_in_its_place),
		cmocka_unit_test(every_flipped_bit_of_an_entry_is_caught),
		cmocka_unit_test(an_invalid_entry_is_rejected_despite_its_checksum),
		cmocka_unit_test(only_canonical_segment_names_are_parsed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
