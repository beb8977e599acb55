/* Bulletins in their format, and the backlog that fills them. */

#include <stdio.h>

#include "proxy/invalidation/backlog.h"
#include "tests/unit/nfs/check.h"

#define SENDER UINT64_C(0x0102030405060708)
#define LONGEST "dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd"

static struct news
about(enum news_kind kind, const char *handle)
{
	struct news news = news_of(kind, &(nfs_fh3){ { (u_int)strlen(handle), (char *)handle } });

	news.directory = kind == NEWS_MOVED ? UINT64_C(0x1122334455667788) : 0;
	return news;
}

static struct news
numbered(unsigned number)
{
	char handle[16];

	snprintf(handle, sizeof(handle), "%u", number);
	return about(NEWS_DATA, handle);
}

static void
format_1_is_read_and_written(void **state)
{
	const struct news all[] = { about(NEWS_CHECK, "check"), about(NEWS_CHANGED, "changed"),
				    about(NEWS_DATA, LONGEST),  about(NEWS_MOVED, "moved"),
				    about(NEWS_FILES, "files"), about(NEWS_TREE, "tree"),
				    about(NEWS_ALL, "") };
	FILE *file = fopen(NEWS_FIXTURES "/bulletin", "r");
	char fixture[256];
	size_t size = fread(fixture, 1, sizeof(fixture), file);
	struct bulletin_reader reader = bulletin_open(fixture, size);
	struct bulletin bulletin;
	struct news news;

	(void)state;
	fclose(file);
	bulletin_begin(&bulletin, SENDER);
	for (size_t i = 0; i < COUNT(all); i++) {
		assert_true(bulletin_add(&bulletin, &all[i]));
		assert_true(bulletin_next(&reader, &news) && news_equal(&news, &all[i]));
	}
	assert_false(bulletin_next(&reader, &news) || reader.failed);
	assert_int_equal(reader.sender, SENDER);
	assert_int_equal(bulletin.size, size);
	assert_memory_equal(bulletin.bytes, fixture, size);
}

#define BYTES(text)                                                                                \
	{                                                                                          \
		text, sizeof(text) - 1                                                             \
	}

static void
what_is_not_understood_fails(void **state)
{
	const struct {
		const char *bytes;
		size_t size;
	} rows[] = {
		BYTES(""),
		BYTES("\1short"),
		BYTES("\2--sender"),
		BYTES("\1--sender\0\0"),
		BYTES("\1--sender\10\0"),
		BYTES("\1--sender\1"),
		BYTES("\1--sender\1\5four"),
		BYTES("\1--sender\4\1hshort"),
		BYTES("\1--sender\1\101x" LONGEST),
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct bulletin_reader reader = bulletin_open(rows[i].bytes, rows[i].size);
		struct news news;

		assert_false(bulletin_next(&reader, &news));
		assert_true(reader.failed);
	}
}

static void
news_waits_once_and_again_after_it_is_taken(void **state)
{
	const struct news written = about(NEWS_DATA, "file"), moved = about(NEWS_MOVED, "file");
	struct backlog *backlog = backlog_new();
	struct bulletin bulletin;

	(void)state;
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 1000; i++)
			backlog_add(backlog, i % 2 == 0 ? &written : &moved);
		bulletin_begin(&bulletin, SENDER);
		backlog_take(backlog, &bulletin);
		assert_int_equal(bulletin.count, 2);
	}
	backlog_free(backlog);
}

static void
a_full_backlog_counts_what_it_drops_and_keeps_its_order(void **state)
{
	struct backlog *backlog = backlog_new();
	struct bulletin bulletin;
	unsigned seen = 0;

	(void)state;
	for (unsigned i = 0; i < 2 * (BACKLOG_MAX + 3); i++) {
		struct news news = numbered(i / 2);

		backlog_add(backlog, &news);
	}
	assert_int_equal(backlog_counts(backlog).dropped, 6);
	do {
		struct bulletin_reader reader;
		struct news news;

		bulletin_begin(&bulletin, SENDER);
		backlog_take(backlog, &bulletin);
		for (reader = bulletin_open(bulletin.bytes, bulletin.size);
		     bulletin_next(&reader, &news); seen++) {
			struct news expected = numbered(seen);

			assert_true(news_equal(&news, &expected));
		}
	} while (bulletin.count > 0);
	assert_int_equal(seen, BACKLOG_MAX);
	assert_int_equal(backlog_counts(backlog).taken, BACKLOG_MAX);
	backlog_free(backlog);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_is_read_and_written),
		cmocka_unit_test(what_is_not_understood_fails),
		cmocka_unit_test(news_waits_once_and_again_after_it_is_taken),
		cmocka_unit_test(a_full_backlog_counts_what_it_drops_and_keeps_its_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
