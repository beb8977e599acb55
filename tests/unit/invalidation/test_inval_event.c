/* Tests the encoding of batches of invalidation events, and the backlog that fills them. */

#include <stdio.h>

#include "proxy/invalidation/backlog.h"
#include "tests/unit/nfs/check.h"

#define FIXTURES SOURCE_DIR "/tests/unit/invalidation"

#define SENDER UINT64_C(0x0102030405060708)
#define LONGEST "dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd"

static struct inval_event
make_event(enum inval_kind kind, const char *handle)
{
	struct inval_event event =
		inval_event_make(kind, &(nfs_fh3){ { (u_int)strlen(handle), (char *)handle } });

	event.new_dir_hash = kind == INVAL_MOVED ? UINT64_C(0x1122334455667788) : 0;
	return event;
}

static struct inval_event
numbered_event(unsigned number)
{
	char handle[16];

	snprintf(handle, sizeof(handle), "%u", number);
	return make_event(INVAL_DATA, handle);
}

static void
format_1_is_read_and_written(void **state)
{
	const struct inval_event all[] = {
		make_event(INVAL_CHECK, "check"), make_event(INVAL_CHANGED, "changed"),
		make_event(INVAL_DATA, LONGEST),  make_event(INVAL_MOVED, "moved"),
		make_event(INVAL_FILES, "files"), make_event(INVAL_TREE, "tree"),
		make_event(INVAL_ALL, "")
	};
	FILE *file = fopen(FIXTURES "/format-1/bulletin", "r");
	char fixture[256];
	size_t size = fread(fixture, 1, sizeof(fixture), file);
	struct inval_batch_reader reader = inval_batch_open(fixture, size);
	struct inval_batch batch;
	struct inval_event event;

	(void)state;
	fclose(file);
	inval_batch_init(&batch, SENDER);
	for (size_t i = 0; i < COUNT(all); i++) {
		assert_true(inval_batch_add(&batch, &all[i]));
		assert_true(inval_batch_next(&reader, &event) &&
			    inval_event_equal(&event, &all[i]));
	}
	assert_false(inval_batch_next(&reader, &event) || reader.failed);
	assert_int_equal(reader.sender, SENDER);
	assert_int_equal(batch.size, size);
	assert_memory_equal(batch.bytes, fixture, size);
}

static void
format_2_is_read_and_written(void **state)
{
	const struct ctime_range lease = { 1798200000000000000, 1798200090000000000 };
	struct inval_event all[] = { make_event(INVAL_DATA, "file"),
				     make_event(INVAL_MOVED, "moved"),
				     make_event(INVAL_CHECK, "recall") };
	FILE *file = fopen(FIXTURES "/format-2/bulletin", "r");
	char fixture[256];
	size_t size = fread(fixture, 1, sizeof(fixture), file);
	struct inval_batch_reader reader = inval_batch_open(fixture, size);
	struct inval_batch batch;
	struct inval_event event;

	(void)state;
	fclose(file);
	all[0].ctime = 1798200001000000000;
	all[0].is_file = all[2].is_recall = true;
	inval_batch_init_leased(&batch, SENDER);
	inval_batch_set_lease(&batch, lease);
	for (size_t i = 0; i < COUNT(all); i++) {
		assert_true(inval_batch_add(&batch, &all[i]));
		assert_true(inval_batch_next(&reader, &event) &&
			    inval_event_equal(&event, &all[i]));
		assert_true(event.ctime == all[i].ctime && event.is_file == all[i].is_file);
	}
	assert_false(inval_batch_next(&reader, &event) || reader.failed);
	assert_memory_equal(&reader.lease, &lease, sizeof(lease));
	assert_int_equal(batch.size, size);
	assert_memory_equal(batch.bytes, fixture, size);
}

#define ZERO "\0\0\0\0\0\0\0\0"
#define BYTES(text)                                                                                \
	{                                                                                          \
		text, sizeof(text) - 1                                                             \
	}

static void
a_malformed_batch_fails(void **state)
{
	const struct {
		const char *bytes;
		size_t size;
	} rows[] = {
		BYTES(""),
		BYTES("\1short"),
		BYTES("\2--sender"),
		BYTES("\3--sender" ZERO ZERO),
		BYTES("\2--sender" ZERO "too-late"),
		BYTES("\2--sender" ZERO ZERO "\1\1h\4" ZERO),
		BYTES("\2--sender" ZERO ZERO "\1\1h\1short"),
		BYTES("\1--sender\0\0"),
		BYTES("\1--sender\10\0"),
		BYTES("\1--sender\1"),
		BYTES("\1--sender\1\5four"),
		BYTES("\1--sender\4\1hshort"),
		BYTES("\1--sender\1\101x" LONGEST),
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct inval_batch_reader reader = inval_batch_open(rows[i].bytes, rows[i].size);
		struct inval_event event;

		assert_false(inval_batch_next(&reader, &event));
		assert_true(reader.failed);
	}
}

static void
the_backlog_drops_duplicates_of_waiting_events(void **state)
{
	const struct inval_event written = make_event(INVAL_DATA, "file"),
				 moved = make_event(INVAL_MOVED, "file");
	struct backlog *backlog = backlog_new();
	struct inval_event event;

	(void)state;
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 1000; i++)
			backlog_add(backlog, i % 2 == 0 ? &written : &moved);
		assert_true(backlog_take(backlog, &event) && inval_event_equal(&event, &written));
		assert_true(backlog_take(backlog, &event) && inval_event_equal(&event, &moved));
		assert_false(backlog_take(backlog, &event));
	}
	backlog_free(backlog);
}

static void
a_full_backlog_counts_what_it_drops_and_keeps_its_order(void **state)
{
	struct backlog *backlog = backlog_new();
	struct inval_event taken;
	unsigned seen = 0;

	(void)state;
	for (unsigned i = 0; i < 2 * (BACKLOG_MAX + 3); i++) {
		struct inval_event event = numbered_event(i / 2);

		backlog_add(backlog, &event);
	}
	assert_int_equal(backlog_counts(backlog).dropped, 6);
	for (; backlog_take(backlog, &taken); seen++) {
		struct inval_event expected = numbered_event(seen);

		assert_true(inval_event_equal(&taken, &expected));
	}
	assert_int_equal(seen, BACKLOG_MAX);
	assert_int_equal(backlog_counts(backlog).taken, BACKLOG_MAX);
	backlog_free(backlog);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_is_read_and_written),
		cmocka_unit_test(format_2_is_read_and_written),
		cmocka_unit_test(a_malformed_batch_fails),
		cmocka_unit_test(the_backlog_drops_duplicates_of_waiting_events),
		cmocka_unit_test(a_full_backlog_counts_what_it_drops_and_keeps_its_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
