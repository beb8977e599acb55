/* Tests how the replies to a READ are checked and joined. */
#include "tests/unit/nfs/check.h"

#include <string.h>

#include "proxy/core/short_read.h"

#define OFFSET 100
#define WANTED 6

static const fattr3 version = { .type = NF3REG, .size = OFFSET + WANTED };

static struct request *
new_read(void)
{
	struct request *read = request_new(NFS3_READ, &(struct credential){ 0 });

	read->call.args.read = (READ3args){ .offset = OFFSET, .count = WANTED };
	return read;
}

static struct request *
answer(struct request *read, const fattr3 *attributes, const char *text, bool eof)
{
	struct buffer *buffer = buffer_copy(text, strlen(text) + 1);

	read->xid = 7;
	reply_set_read(&read->reply, attributes, buffer, buffer->data, (uint32_t)strlen(text), eof);
	return read;
}

static void
short_replies_are_joined(void **state)
{
	struct request *read = new_read();
	char data[] = "........";

	(void)state;
	assert_true(short_read_collect(answer(read, NULL, "ab", false), data, OFFSET - 1));
	assert_int_equal(read->call.args.read.offset, OFFSET + 2);
	assert_int_equal(read->call.args.read.count, WANTED - 2);
	assert_int_equal(read->xid, 0);
	assert_false(short_read_collect(answer(read, NULL, "cdef", false), data, OFFSET - 1));
	assert_int_equal(read->call.args.read.count, 0);
	assert_string_equal(data, ".abcdef.");
	request_free(read);
}

static void
an_empty_reply_or_the_end_of_the_file_stops_the_read(void **state)
{
	struct request *read = new_read();
	char data[WANTED];

	(void)state;
	assert_false(short_read_collect(answer(read, NULL, "", false), data, OFFSET));
	assert_false(short_read_collect(answer(read, NULL, "ab", true), data, OFFSET));
	assert_int_equal(read->call.args.read.count, WANTED - 2);
	request_free(read);
}

static void
a_reply_must_agree_with_the_version(void **state)
{
	const fattr3 newer = { .type = NF3REG, .size = version.size, .ctime.seconds = 1 };
	struct request *read = new_read();

	(void)state;
	assert_true(read_reply_matches_version(answer(read, &version, "ab", false), &version));
	assert_true(read_reply_matches_version(answer(read, &version, "abcdef", true), &version));
	assert_false(read_reply_matches_version(answer(read, &version, "ab", true), &version));
	assert_false(read_reply_matches_version(answer(read, &version, "", false), &version));
	assert_false(read_reply_matches_version(answer(read, &newer, "ab", false), &version));
	assert_false(read_reply_matches_version(answer(read, NULL, "ab", false), &version));
	request_free(read);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(short_replies_are_joined),
		cmocka_unit_test(an_empty_reply_or_the_end_of_the_file_stops_the_read),
		cmocka_unit_test(a_reply_must_agree_with_the_version),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
