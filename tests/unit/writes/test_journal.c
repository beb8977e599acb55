/* Tests the journal's format, its behaviour after a crash, and when its entries expire. */
#include "tests/unit/nfs/check.h"

#include <xxhash.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/writes/journal.h"

#define BOOT 0xb007
#define CALL 0xca11
#define NOW (5 * SECOND)

/* These sizes are those of format 1. */
#define HEADER 24
#define RECORD 152
#define PAIR_COUNT 8192

enum lookup_outcome {
	NOTHING,
	BEGUN,
	ENDED,
};

static const struct journal_entry begun = {
	.fingerprint = CALL,
	.xid = 2,
	.pre_state = { .before = { 5, 1, 6, { 7, 8 }, { 9, 10 }, { 1, "h" } },
		       .atime_mark = { 11, 12 } },
};

/* Returns the journal's memory after a run that answered one call. */
static char *
memory_after_one_call(bool clean)
{
	char *memory = must(calloc(1, journal_size()));
	struct journal *journal = journal_open(memory, BOOT, NOW);
	struct journal_entry ended = begun;

	ended.answered = true;
	ended.status = NFS3ERR_EXIST;
	journal_end(journal, journal_begin(journal, &begun, NOW), &ended, NOW);
	journal_close(journal, clean);
	return memory;
}

static bool
in_drc(void *cached, uint64_t fingerprint)
{
	return *(bool *)cached && fingerprint == CALL;
}

static bool
survives(struct journal *journal, int64_t uptime, bool cached)
{
	struct journal_entry entry;

	journal_expire(journal, uptime, in_drc, &cached);
	return journal_lookup(journal, CALL, &entry);
}

static enum lookup_outcome
reopen_and_look_up(char *memory, uint64_t boot, int64_t after)
{
	struct journal *journal = journal_open(memory, boot, NOW);
	struct journal_entry entry;
	bool found = (after == 0 || survives(journal, after, false)) &&
		     journal_lookup(journal, CALL, &entry);

	journal_close(journal, false);
	if (!found)
		return NOTHING;
	assert_int_equal(entry.xid, begun.xid);
	return entry.answered ? ENDED : BEGUN;
}

static uint64_t
number_at(const char *bytes, size_t size)
{
	uint64_t wide;
	uint32_t narrow;

	memcpy(&wide, bytes, sizeof(wide));
	memcpy(&narrow, bytes, sizeof(narrow));
	return size == 8 ? wide : size == 4 ? narrow : (uint8_t)*bytes;
}

static void
format_1_stays_as_it_is(void **state)
{
	enum {
		ENDED_ENTRY = HEADER + RECORD + 16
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
		{ ENDED_ENTRY, 8, CALL },
		{ ENDED_ENTRY + 8, 4, 2 },
		{ ENDED_ENTRY + 12, 4, 1 },
		{ ENDED_ENTRY + 16, 4, 17 },
		{ ENDED_ENTRY + 24, 4, 5 },
		{ ENDED_ENTRY + 28, 4, 1 },
		{ ENDED_ENTRY + 32, 8, 6 },
		{ ENDED_ENTRY + 40, 4, 7 },
		{ ENDED_ENTRY + 44, 4, 8 },
		{ ENDED_ENTRY + 48, 4, 9 },
		{ ENDED_ENTRY + 52, 4, 10 },
		{ ENDED_ENTRY + 56, 1, 1 },
		{ ENDED_ENTRY + 57, 1, 'h' },
		{ ENDED_ENTRY + 128, 4, 11 },
		{ ENDED_ENTRY + 132, 4, 12 },
	};
	char *memory = memory_after_one_call(true);

	(void)state;
	assert_int_equal(journal_size(), HEADER + PAIR_COUNT * 2 * RECORD);
	for (size_t i = 0; i < COUNT(fields); i++)
		if (number_at(memory + fields[i].offset, fields[i].size) != fields[i].value)
			fail_msg("offset %zu", fields[i].offset);
	assert_int_equal(number_at(memory + HEADER, 8),
			 XXH3_64bits(memory + HEADER + 8, RECORD - 8));
	free(memory);
}

static void
a_partly_written_entry_is_ignored(void **state)
{
	char *memory = memory_after_one_call(false);

	(void)state;
	for (char *byte = memory + HEADER; byte < memory + HEADER + RECORD; byte++) {
		byte[RECORD] ^= 1;
		assert_int_equal(reopen_and_look_up(memory, BOOT, 0), BEGUN);
		byte[0] ^= 1;
		assert_int_equal(reopen_and_look_up(memory, BOOT, 0), NOTHING);
		byte[0] ^= 1;
		byte[RECORD] ^= 1;
	}
	assert_int_equal(reopen_and_look_up(memory, BOOT, 0), ENDED);
	free(memory);
}

static void
entries_expire_with_time_and_at_a_reboot(void **state)
{
	char *memory = memory_after_one_call(false);

	(void)state;
	assert_int_equal(reopen_and_look_up(memory, BOOT, 5 * MINUTE - 1), ENDED);
	assert_int_equal(reopen_and_look_up(memory, BOOT, 5 * MINUTE), NOTHING);
	assert_int_equal(reopen_and_look_up(memory, BOOT, 0),
			 NOTHING); /* another restart does not bring it back */
	free(memory);
	memory = memory_after_one_call(false);
	assert_int_equal(reopen_and_look_up(memory, BOOT + 1, 0), NOTHING);
	free(memory);
}

static void
an_unanswered_entry_lasts_longer(void **state)
{
	char *memory = must(calloc(1, journal_size()));
	struct journal *journal = journal_open(memory, BOOT, NOW);

	(void)state;
	journal_begin(journal, &begun, NOW);
	survives(journal, 60 * MINUTE, false); /* an entry in use does not expire */
	journal_close(journal, false);
	assert_int_equal(reopen_and_look_up(memory, BOOT, 15 * MINUTE - 1), BEGUN);
	assert_int_equal(reopen_and_look_up(memory, BOOT, 15 * MINUTE), NOTHING);
	free(memory);
}

static void
an_entry_lasts_longer_after_an_outage(void **state)
{
	static const struct {
		int64_t outage, lifetime;
	} rows[] = { { 2 * MINUTE, 7 * MINUTE }, { 600 * MINUTE, 15 * MINUTE } };

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		char *memory = memory_after_one_call(false);
		struct journal *journal = journal_open(memory, BOOT, NOW + rows[i].outage);

		assert_true(survives(journal, rows[i].lifetime - 1, false));
		assert_false(survives(journal, rows[i].lifetime, false));
		journal_close(journal, false);
		free(memory);
	}
}

/* A retransmitted call may wait behind a fence or a limit for any time before it is looked up. */
static void
the_entry_of_a_retransmitted_call_lasts_while_it_is_in_the_drc(void **state)
{
	static const int64_t uptimes[] = { MINUTE, 60 * MINUTE };

	(void)state;
	for (size_t i = 0; i < COUNT(uptimes); i++) {
		char *memory = memory_after_one_call(false);
		struct journal *journal = journal_open(memory, BOOT, NOW);

		assert_true(survives(journal, uptimes[i], true));
		assert_false(survives(journal, uptimes[i], false));
		assert_false(survives(journal, uptimes[i], true)); /* a new call with that XID */
		journal_close(journal, false);
		free(memory);
	}
}

static void
a_run_that_crashes_is_not_clean(void **state)
{
	char *memory = memory_after_one_call(true);
	struct journal *dying = journal_open(memory, BOOT, NOW);
	struct journal *next = journal_open(memory, BOOT, NOW);

	(void)state;
	assert_true(journal_was_clean(dying));
	assert_false(journal_was_clean(next));
	journal_close(dying, false);
	journal_close(next, false);
	free(memory);
}

static void
an_entry_in_use_is_never_overwritten(void **state)
{
	char *memory = must(calloc(1, journal_size()));
	struct journal *journal = journal_open(memory, BOOT, NOW);
	const struct journal_entry other = { .fingerprint = 1 };

	(void)state;
	journal_begin(journal, &begun, NOW);
	for (int i = 0; i < 2 * PAIR_COUNT; i++)
		journal_end(journal, journal_begin(journal, &other, NOW), &other, NOW);
	journal_close(journal, false);
	assert_int_equal(reopen_and_look_up(memory, BOOT, 0), BEGUN);
	free(memory);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_stays_as_it_is),
		cmocka_unit_test(a_partly_written_entry_is_ignored),
		cmocka_unit_test(entries_expire_with_time_and_at_a_reboot),
		cmocka_unit_test(an_unanswered_entry_lasts_longer),
		cmocka_unit_test(an_entry_lasts_longer_after_an_outage),
		cmocka_unit_test(the_entry_of_a_retransmitted_call_lasts_while_it_is_in_the_drc),
		cmocka_unit_test(a_run_that_crashes_is_not_clean),
		cmocka_unit_test(an_entry_in_use_is_never_overwritten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
