#include "proxy/shared_meta/meta_record.h"
#include "tests/unit/nfs/check.h"

/* This is the record of a LOOKUP that has found nothing, as formats.md describes it. */
static const char format_1[] = "\1\1"
			       "\0\0\0\0\0\0\0\7"
			       "\0\0\0\0\0\0\1\0"
			       "\0\0\0\0\0\0\0\11"
			       "the mark has thirty-two bytes..."
			       "\0\0\0\1"
			       "\0\0\0\0\0\0\0\0"
			       "\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
			       "\0\0\0\2\0\0\0\0";

#define FORMAT_1_SIZE (sizeof(format_1) - 1)

static const struct call lookup = { .proc = &procs[NFS3_LOOKUP],
				    .args.name = { { { 3, "dir" } }, "name" } };

static int64_t
negated_size(void *context, const nfs_fh3 *object, const fattr3 *attributes)
{
	(void)context, (void)object;
	return -(int64_t)attributes->size;
}

static void
format_1_is_read_and_written(void **state)
{
	struct meta_record record;
	struct buffer *again;

	(void)state;
	assert_true(meta_record_decode(&record, &lookup, format_1, FORMAT_1_SIZE));
	assert_true(record.head.has_mark);
	assert_int_equal(record.head.run_id, 7);
	assert_int_equal(record.head.sent_at, 256);
	assert_int_equal(record.head.generation, 9);
	assert_int_equal(reply_status(&record.reply), NFS3ERR_NOENT);
	again = meta_record_encode(&record.head, &lookup, &record.reply, negated_size, NULL);
	assert_int_equal(again->size, FORMAT_1_SIZE);
	assert_memory_equal(again->data, format_1, FORMAT_1_SIZE);
	buffer_release(again);
	reply_clear(&record.reply);
}

static void
a_short_record_or_a_later_format_is_refused(void **state)
{
	char later[FORMAT_1_SIZE];
	struct meta_record record;

	(void)state;
	for (size_t size = 0; size < FORMAT_1_SIZE; size++)
		assert_false(meta_record_decode(&record, &lookup, format_1, size));
	for (size_t at = 0; at < 2; at++) {
		memcpy(later, format_1, sizeof(later));
		later[at] = 2;
		assert_false(meta_record_decode(&record, &lookup, later, sizeof(later)));
	}
}

static void
each_object_has_its_own_age(void **state)
{
	struct reply reply = { .results.lookup.LOOKUP3res_u.resok = {
				       .object = { { 4, "file" } },
				       .obj_attributes = { TRUE, { { .size = 5 } } },
				       .dir_attributes = { TRUE, { { .size = 3 } } },
			       } };
	struct buffer *bytes = meta_record_encode(&(struct meta_record_head){ 0 }, &lookup, &reply,
						  negated_size, NULL);
	struct meta_record record;
	int64_t age;

	(void)state;
	assert_true(meta_record_decode(&record, &lookup, bytes->data, bytes->size));
	assert_true(meta_record_age(&record, 0, &age) && age == -3);
	assert_true(meta_record_age(&record, 1, &age) && age == -5);
	assert_false(meta_record_age(&record, 2, &age));
	reply_clear(&record.reply);
	buffer_release(bytes);
}

static void
a_subject_has_the_ids_of_a_credential_but_not_its_machine(void **state)
{
	static const char expected[] = "\4\0\0\0\0\0\0\0\11\1f\0\0\0\3\0\0\0\1"
				       "\0\0\0\0\5\0\0\0\6\0\0\0\7\0\0\0\10";
	struct call access = { .proc = &procs[NFS3_ACCESS],
			       .args.access = { { { 1, "f" } }, 3 },
			       .caller = { 0, 5, 6, 2, { 8, 7 }, "host" } };
	char subject[META_SUBJECT_MAX_SIZE];

	(void)state;
	assert_int_equal(meta_record_subject(&access, 9, 1, subject), sizeof(expected) - 1);
	assert_memory_equal(subject, expected, sizeof(expected) - 1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_is_read_and_written),
		cmocka_unit_test(a_short_record_or_a_later_format_is_refused),
		cmocka_unit_test(each_object_has_its_own_age),
		cmocka_unit_test(a_subject_has_the_ids_of_a_credential_but_not_its_machine),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
