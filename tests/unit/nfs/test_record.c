/* Tests the reassembly of RPC records from a byte stream. */
#include "tests/unit/nfs/check.h"

#include <sys/param.h>

#include "nfs/record.h"

static void
fragments_join_however_the_stream_is_cut(void **state)
{
	static char stream[] = "\0\0\0\2hi"
			       "\0\0\0\0"
			       "\x80\0\0\3you"
			       "\x80\0\0\1z";
	const size_t size = sizeof(stream) - 1;

	(void)state;
	for (size_t piece = 1; piece <= size; piece++) {
		struct record_reader reader = { 0 };
		char seen[32] = "", *end = seen;

		for (size_t at = 0; at < size; at += piece) {
			struct iovec input = { stream + at, MIN(piece, size - at) };

			while (record_feed(&reader, &input, 5) == RECORD_COMPLETE) {
				struct buffer *record = record_take(&reader);

				end = mempcpy(end, record->data, record->size);
				*end++ = '|';
				buffer_release(record);
			}
			assert_int_equal(input.iov_len, 0);
		}
		assert_string_equal(seen, "hiyou|z|");
	}
}

static void
the_limit_covers_all_fragments(void **state)
{
	static const struct {
		struct words stream;
		enum record_status status;
	} rows[] = {
		{ WORDS(0x80000008, 1, 2), RECORD_COMPLETE },
		{ WORDS(0x80000008, 1), RECORD_PARTIAL },
		{ WORDS(0x80000009), RECORD_TOO_LARGE },
		{ WORDS(0xffffffff), RECORD_TOO_LARGE },
		{ WORDS(8, 1, 2, 0x80000001), RECORD_TOO_LARGE },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct buffer *stream = buffer_of(&rows[i].stream);
		struct record_reader reader = { 0 };

		assert_int_equal(
			record_feed(&reader, &(struct iovec){ stream->data, stream->size }, 8),
			rows[i].status);
		record_reader_clear(&reader);
		buffer_release(stream);
	}
}

static void
data_can_be_read_in_place(void **state)
{
	struct record_reader reader = { 0 };
	char mark[RECORD_MARK_SIZE];
	struct iovec input = { mark, sizeof(mark) };

	(void)state;
	record_mark(mark, 4);
	assert_memory_equal(mark, "\x80\0\0\4", 4);
	assert_int_equal(record_feed(&reader, &input, 3), RECORD_TOO_LARGE);
	assert_int_equal(record_feed(&reader, &input, 4), RECORD_PARTIAL);
	assert_int_equal(record_gap(&reader).iov_len, 4);
	memset(record_gap(&reader).iov_base, 'x', 4);
	assert_int_equal(record_fill(&reader, 7), 3);
	assert_int_equal(record_feed(&reader, &input, 4), RECORD_COMPLETE);
	assert_memory_equal(reader.record->data, "xxxx", 4);
	record_reader_clear(&reader);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fragments_join_however_the_stream_is_cut),
		cmocka_unit_test(the_limit_covers_all_fragments),
		cmocka_unit_test(data_can_be_read_in_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
