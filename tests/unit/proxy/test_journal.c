#include "tests/unit/nfs/check.h"

#include <xxhash.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/router/journal.h"

#define BOOT 0xb007
#define CALL 0xca11
#define NOW (5 * SECOND)

/* Of format 1. */
#define HEADER 24
#define COPY 152
#define PLACES 8192

enum recalled {
	NOTHING,
	BEGUN,
	ENDED,
};

static const struct journal_note begun = {
	.fingerprint = CALL,
	.xid = 2,
	.precedent = { .before = { 5, 1, 6, { 7, 8 }, { 9, 10 }, { 1, "h" } }, .mark = { 11, 12 } },
};

/* The memory of a run that answered one call. */
static char *
remains(bool settled)
{
	char *memory = must(calloc(1, journal_size()));
	struct journal *journal = journal_open(memory, BOOT, NOW);
	struct journal_note ended = begun;

	ended.answered = true;
	ended.status = NFS3ERR_EXIST;
	journal_end(journal, journal_begin(journal, &begun, NOW), &ended, NOW);
	journal_close(journal, settled);
	return memory;
}

static bool
is_cached(void *cached, uint64_t fingerprint)
{
	return *(bool *)cached && fingerprint == CALL;
}

static bool
survives(struct journal *journal, int64_t uptime, bool cached)
{
	struct journal_note note;

	journal_expire(journal, uptime, is_cached, &cached);
	return journal_recall(journal, CALL, &note);
}

static enum recalled
recall(char *memory, uint64_t boot, int64_t after)
{
	struct journal *journal = journal_open(memory, boot, NOW);
	struct journal_note note;
	bool found = (after == 0 || survives(journal, after, false)) &&
		     journal_recall(journal, CALL, &note);

	journal_close(journal, false);
	if (!found)
		return NOTHING;
	assert_int_equal(note.xid, begun.xid);
	return note.answered ? ENDED : BEGUN;
}

static uint64_t
number_at(const char *place, size_t size)
{
	uint64_t wide;
	uint32_t narrow;

	memcpy(&wide, place, sizeof(wide));
	memcpy(&narrow, place, sizeof(narrow));
	return size == 8 ? wide : size == 4 ? narrow : (uint8_t)*place;
}

static void
format_1_stays_as_it_is(void **state)
{
	enum {
		NOTE = HEADER + COPY + 16
	};
	static const struct {
		size_t offset, size;
		uint64_t value;
	} fields[] = {
		{ 0, 8, 0x4e46532b4a524e01 },
		{ 8, 8, BOOT },
		{ 16, 4, 1 },
		{ 20, 4, 1 },
		{ HEADER + 8, 8, NOW },
		{ HEADER + 16, 8, CALL },
		{ HEADER + 28, 4, 0 },
		{ NOTE, 8, CALL },
		{ NOTE + 8, 4, 2 },
		{ NOTE + 12, 4, 1 },
		{ NOTE + 16, 4, 17 },
		{ NOTE + 24, 4, 5 },
		{ NOTE + 28, 4, 1 },
		{ NOTE + 32, 8, 6 },
		{ NOTE + 40, 4, 7 },
		{ NOTE + 44, 4, 8 },
		{ NOTE + 48, 4, 9 },
		{ NOTE + 52, 4, 10 },
		{ NOTE + 56, 1, 1 },
		{ NOTE + 57, 1, 'h' },
		{ NOTE + 128, 4, 11 },
		{ NOTE + 132, 4, 12 },
	};
	char *memory = remains(true);

	(void)state;
	assert_int_equal(journal_size(), HEADER + PLACES * 2 * COPY);
	for (size_t i = 0; i < COUNT(fields); i++)
		if (number_at(memory + fields[i].offset, fields[i].size) != fields[i].value)
			fail_msg("offset %zu", fields[i].offset);
	assert_int_equal(number_at(memory + HEADER, 8), XXH3_64bits(memory + HEADER + 8, COPY - 8));
	free(memory);
}

static void
a_torn_note_is_not_believed(void **state)
{
	char *memory = remains(false);

	(void)state;
	for (char *byte = memory + HEADER; byte < memory + HEADER + COPY; byte++) {
		byte[COPY] ^= 1;
		assert_int_equal(recall(memory, BOOT, 0), BEGUN);
		byte[0] ^= 1;
		assert_int_equal(recall(memory, BOOT, 0), NOTHING);
		byte[0] ^= 1;
		byte[COPY] ^= 1;
	}
	assert_int_equal(recall(memory, BOOT, 0), ENDED);
	free(memory);
}

static void
notes_lapse_with_time_and_at_a_reboot(void **state)
{
	char *memory = remains(false);

	(void)state;
	assert_int_equal(recall(memory, BOOT, 5 * MINUTE - 1), ENDED);
	assert_int_equal(recall(memory, BOOT, 5 * MINUTE), NOTHING);
	assert_int_equal(recall(memory, BOOT, 0), NOTHING); /* a further start does not revive it */
	free(memory);
	memory = remains(false);
	assert_int_equal(recall(memory, BOOT + 1, 0), NOTHING);
	free(memory);
}

static void
a_note_lasts_longer_without_an_answer(void **state)
{
	char *memory = must(calloc(1, journal_size()));
	struct journal *journal = journal_open(memory, BOOT, NOW);

	(void)state;
	journal_begin(journal, &begun, NOW);
	survives(journal, 60 * MINUTE, false); /* an open note does not expire */
	journal_close(journal, false);
	assert_int_equal(recall(memory, BOOT, 15 * MINUTE - 1), BEGUN);
	assert_int_equal(recall(memory, BOOT, 15 * MINUTE), NOTHING);
	free(memory);
}

static void
a_note_lasts_longer_after_an_outage(void **state)
{
	static const struct {
		int64_t outage, lifetime;
	} rows[] = { { 2 * MINUTE, 7 * MINUTE }, { 600 * MINUTE, 15 * MINUTE } };

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		char *memory = remains(false);
		struct journal *journal = journal_open(memory, BOOT, NOW + rows[i].outage);

		assert_true(survives(journal, rows[i].lifetime - 1, false));
		assert_false(survives(journal, rows[i].lifetime, false));
		journal_close(journal, false);
		free(memory);
	}
}

/* The call may wait behind a fence or a limit for any time before it is recalled. */
static void
the_note_of_a_call_that_has_come_lasts_as_long_as_it_is_cached(void **state)
{
	static const int64_t uptimes[] = { MINUTE, 60 * MINUTE };

	(void)state;
	for (size_t i = 0; i < COUNT(uptimes); i++) {
		char *memory = remains(false);
		struct journal *journal = journal_open(memory, BOOT, NOW);

		assert_true(survives(journal, uptimes[i], true));
		assert_false(survives(journal, uptimes[i], false));
		assert_false(survives(journal, uptimes[i], true)); /* a new call with that XID */
		journal_close(journal, false);
		free(memory);
	}
}

static void
a_run_that_dies_has_not_settled(void **state)
{
	char *memory = remains(true);
	struct journal *dying = journal_open(memory, BOOT, NOW);
	struct journal *next = journal_open(memory, BOOT, NOW);

	(void)state;
	assert_true(journal_was_settled(dying));
	assert_false(journal_was_settled(next));
	journal_close(dying, false);
	journal_close(next, false);
	free(memory);
}

static void
an_open_note_is_never_overwritten(void **state)
{
	char *memory = must(calloc(1, journal_size()));
	struct journal *journal = journal_open(memory, BOOT, NOW);
	const struct journal_note other = { .fingerprint = 1 };

	(void)state;
	journal_begin(journal, &begun, NOW);
	for (int i = 0; i < 2 * PLACES; i++)
		journal_end(journal, journal_begin(journal, &other, NOW), &other, NOW);
	journal_close(journal, false);
	assert_int_equal(recall(memory, BOOT, 0), BEGUN);
	free(memory);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_stays_as_it_is),
		cmocka_unit_test(a_torn_note_is_not_believed),
		cmocka_unit_test(notes_lapse_with_time_and_at_a_reboot),
		cmocka_unit_test(a_note_lasts_longer_without_an_answer),
		cmocka_unit_test(a_note_lasts_longer_after_an_outage),
		cmocka_unit_test(the_note_of_a_call_that_has_come_lasts_as_long_as_it_is_cached),
		cmocka_unit_test(a_run_that_dies_has_not_settled),
		cmocka_unit_test(an_open_note_is_never_overwritten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
