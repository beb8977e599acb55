#include "proxy/writes/journal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/core/retransmit.h"
#include "proxy/lib/memory.h"

#define MAGIC UINT64_C(0x4e46532b4a524e01) /* "NFS+JRN", and the format's version */
#define PAIR_COUNT 8192

/* The process may die between any two stores, so a record counts only if its checksum is right. */
struct journal_record {
	uint64_t checksum;
	int64_t written_at; /* monotonic clock, which all runs of one boot share */
	struct journal_entry entry;
};

/* The answer is written to a second record, so that one of the two is always intact. */
struct journal_pair {
	struct journal_record begun, ended;
};

struct journal_file {
	uint64_t magic;
	uint64_t boot;
	uint32_t clean;
	uint32_t next;
	struct journal_pair pairs[PAIR_COUNT];
};

_Static_assert(sizeof(struct journal_pair) == 304, "doc/formats.md gives the format");

enum journal_restore_state {
	RESTORED_WAITING, /* the client may still retransmit the call */
	RESTORED_IN_DRC,  /* it has, and the call is in the duplicate request cache */
	RESTORED_EXPIRED,
};

struct journal {
	struct journal_file *file;
	bool was_clean;
	int64_t opened_at;

	struct journal_record *restored; /* sorted by fingerprint, then by time */
	size_t restored_count;
	_Atomic uint8_t restore_states[PAIR_COUNT]; /* parallel to `restored` */

	pthread_mutex_t lock; /* protects `in_use`, file->next and the pairs that are not in use */
	bool in_use[PAIR_COUNT];
};

size_t
journal_size(void)
{
	return sizeof(struct journal_file);
}

static uint64_t
checksum_of(const struct journal_record *record)
{
	return XXH3_64bits(&record->written_at, sizeof(*record) - sizeof(record->checksum));
}

static bool
record_is_valid(const struct journal_record *record)
{
	return record->entry.fingerprint != 0 && record->checksum == checksum_of(record) &&
	       record->entry.pre_state.before.handle.size <= NFS3_FHSIZE;
}

static int
compare_fingerprints(const void *a, const void *b)
{
	uint64_t x = ((const struct journal_record *)a)->entry.fingerprint;
	uint64_t y = ((const struct journal_record *)b)->entry.fingerprint;

	return (x > y) - (x < y);
}

static int
compare_records(const void *a, const void *b)
{
	int64_t x = ((const struct journal_record *)a)->written_at,
		y = ((const struct journal_record *)b)->written_at;
	int order = compare_fingerprints(a, b);

	return order != 0 ? order : (x > y) - (x < y);
}

static void
restore_records(struct journal *journal)
{
	const struct journal_pair *pairs = journal->file->pairs;

	journal->restored = must(calloc(PAIR_COUNT, sizeof(struct journal_record)));
	for (const struct journal_pair *pair = pairs; pair < pairs + PAIR_COUNT; pair++) {
		bool ended = record_is_valid(&pair->ended) &&
			     pair->ended.entry.fingerprint == pair->begun.entry.fingerprint;

		if (ended || record_is_valid(&pair->begun))
			journal->restored[journal->restored_count++] =
				ended ? pair->ended : pair->begun;
	}
	qsort(journal->restored, journal->restored_count, sizeof(struct journal_record),
	      compare_records);
}

struct journal *
journal_open(void *memory, uint64_t boot, int64_t now)
{
	struct journal *journal = NEW(struct journal);

	journal->file = memory;
	journal->opened_at = now;
	pthread_mutex_init(&journal->lock, NULL);
	if (journal->file->magic == MAGIC && journal->file->boot == boot) {
		journal->was_clean = journal->file->clean;
		restore_records(journal);
	} else {
		if (journal->file->magic != 0)
			memset(memory, 0, sizeof(struct journal_file));
		journal->file->boot = boot;
		journal->file->magic = MAGIC;
	}
	journal->file->clean = false;
	return journal;
}

void
journal_close(struct journal *journal, bool clean)
{
	journal->file->clean = clean;
	pthread_mutex_destroy(&journal->lock);
	free(journal->restored);
	free(journal);
}

bool
journal_was_clean(const struct journal *journal)
{
	return journal->was_clean;
}

/* Returns the latest restored record with `fingerprint`, or NULL if it is missing or expired. */
static const struct journal_record *
find_restored(const struct journal *journal, uint64_t fingerprint)
{
	const struct journal_record key = { .entry.fingerprint = fingerprint }, *found, *end;

	if (journal->restored_count == 0)
		return NULL;
	found = bsearch(&key, journal->restored, journal->restored_count, sizeof(key),
			compare_fingerprints);
	if (found == NULL)
		return NULL;
	end = journal->restored + journal->restored_count;
	while (found + 1 < end && found[1].entry.fingerprint == fingerprint)
		found++;
	return journal->restore_states[found - journal->restored] != RESTORED_EXPIRED ? found
										      : NULL;
}

bool
journal_lookup(const struct journal *journal, uint64_t fingerprint, struct journal_entry *entry)
{
	const struct journal_record *found = find_restored(journal, fingerprint);

	if (found != NULL)
		*entry = found->entry;
	return found != NULL;
}

/*
 * Returns how long a restored record waits for a retransmission. Even an answered call may be
 * retransmitted, as its reply may have been lost with the last run. The record's age is added,
 * because Linux waits longer between attempts to connect the longer the daemon has been down.
 */
static int64_t
restored_ttl(const struct journal *journal, const struct journal_record *record)
{
	if (!record->entry.answered)
		return RETRANSMIT_TIME_UNDELIVERED;
	return MIN(RETRANSMIT_TIME + journal->opened_at - record->written_at,
		   RETRANSMIT_TIME_UNDELIVERED);
}

void
journal_expire(struct journal *journal, int64_t uptime, journal_in_drc_fn *in_drc, void *context)
{
	pthread_mutex_lock(&journal->lock);
	for (size_t i = 0; i < journal->restored_count; i++) {
		const struct journal_record *record = &journal->restored[i];
		_Atomic uint8_t *state = &journal->restore_states[i];

		if (*state == RESTORED_EXPIRED)
			continue;
		if (in_drc(context, record->entry.fingerprint))
			*state = RESTORED_IN_DRC;
		else if (*state == RESTORED_IN_DRC || uptime >= restored_ttl(journal, record))
			*state = RESTORED_EXPIRED;
	}
	for (size_t i = 0; i < PAIR_COUNT; i++) {
		/* With this field cleared, restore_records() ignores both records of the pair. */
		uint64_t *fingerprint = &journal->file->pairs[i].begun.entry.fingerprint;

		if (!journal->in_use[i] && *fingerprint != 0 && !in_drc(context, *fingerprint) &&
		    find_restored(journal, *fingerprint) == NULL)
			*fingerprint = 0;
	}
	pthread_mutex_unlock(&journal->lock);
}

static void
write_record(struct journal_record *record, const struct journal_entry *entry, int64_t now)
{
	record->written_at = now;
	record->entry = *entry;
	record->checksum = checksum_of(record);
}

uint32_t
journal_begin(struct journal *journal, const struct journal_entry *entry, int64_t now)
{
	struct journal_file *file = journal->file;
	uint32_t index = JOURNAL_NO_INDEX;

	pthread_mutex_lock(&journal->lock);
	for (uint32_t tries = 0; tries < PAIR_COUNT && index == JOURNAL_NO_INDEX; tries++) {
		uint32_t next = file->next++ % PAIR_COUNT;

		if (!journal->in_use[next]) {
			journal->in_use[next] = true;
			index = next;
		}
	}
	pthread_mutex_unlock(&journal->lock);
	if (index != JOURNAL_NO_INDEX) {
		file->pairs[index].ended.entry.fingerprint = 0;
		write_record(&file->pairs[index].begun, entry, now);
	}
	return index;
}

void
journal_end(struct journal *journal, uint32_t index, const struct journal_entry *entry, int64_t now)
{
	if (index == JOURNAL_NO_INDEX)
		return;
	write_record(&journal->file->pairs[index].ended, entry, now);
	pthread_mutex_lock(&journal->lock);
	journal->in_use[index] = false;
	pthread_mutex_unlock(&journal->lock);
}
