#include "proxy/router/journal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/base/retransmit.h"

#define MAGIC UINT64_C(0x4e46532b4a524e01) /* "NFS+JRN", and the format's version */
#define PLACES 8192

/* The process may die at any store, so a copy counts only if its checksum is right. */
struct copy {
	uint64_t checksum;
	int64_t written_at; /* by the monotonic clock, which all runs of one boot share */
	struct journal_note note;
};

/* The answer goes beside the first note, so that one of them is whole at all times. */
struct place {
	struct copy begun, ended;
};

struct memory {
	uint64_t magic;
	uint64_t boot;
	uint32_t settled;
	uint32_t next;
	struct place places[PLACES];
};

_Static_assert(sizeof(struct place) == 304, "doc/failover.md gives the format");

enum recall_state {
	RECALL_AWAITED, /* the client may yet send the call again */
	RECALL_CACHED,  /* it has, and the note lasts as long as the call is in the duplicate cache
			 */
	RECALL_EXPIRED,
};

struct journal {
	struct memory *memory;
	bool was_settled;
	int64_t opened_at;

	struct copy *inherited; /* by fingerprint, and then by time */
	size_t inherited_count;
	_Atomic uint8_t recall_states[PLACES]; /* of `inherited` */

	pthread_mutex_t lock; /* over `taken`, memory->next and the places that are not taken */
	bool taken[PLACES];
};

size_t
journal_size(void)
{
	return sizeof(struct memory);
}

static uint64_t
checksum_of(const struct copy *copy)
{
	return XXH3_64bits(&copy->written_at, sizeof(*copy) - sizeof(copy->checksum));
}

static bool
is_whole(const struct copy *copy)
{
	return copy->note.fingerprint != 0 && copy->checksum == checksum_of(copy) &&
	       copy->note.precedent.before.handle.size <= NFS3_FHSIZE;
}

static int
compare_fingerprints(const void *a, const void *b)
{
	uint64_t x = ((const struct copy *)a)->note.fingerprint;
	uint64_t y = ((const struct copy *)b)->note.fingerprint;

	return (x > y) - (x < y);
}

static int
compare_copies(const void *a, const void *b)
{
	int64_t x = ((const struct copy *)a)->written_at, y = ((const struct copy *)b)->written_at;
	int order = compare_fingerprints(a, b);

	return order != 0 ? order : (x > y) - (x < y);
}

static void
inherit(struct journal *journal)
{
	const struct place *places = journal->memory->places;

	journal->inherited = must(calloc(PLACES, sizeof(struct copy)));
	for (const struct place *place = places; place < places + PLACES; place++) {
		bool ended = is_whole(&place->ended) &&
			     place->ended.note.fingerprint == place->begun.note.fingerprint;

		if (ended || is_whole(&place->begun))
			journal->inherited[journal->inherited_count++] =
				ended ? place->ended : place->begun;
	}
	qsort(journal->inherited, journal->inherited_count, sizeof(struct copy), compare_copies);
}

struct journal *
journal_open(void *memory, uint64_t boot, int64_t now)
{
	struct journal *journal = NEW(struct journal);

	journal->memory = memory;
	journal->opened_at = now;
	pthread_mutex_init(&journal->lock, NULL);
	if (journal->memory->magic == MAGIC && journal->memory->boot == boot) {
		journal->was_settled = journal->memory->settled;
		inherit(journal);
	} else {
		if (journal->memory->magic != 0)
			memset(memory, 0, sizeof(struct memory));
		journal->memory->boot = boot;
		journal->memory->magic = MAGIC;
	}
	journal->memory->settled = false;
	return journal;
}

void
journal_close(struct journal *journal, bool settled)
{
	journal->memory->settled = settled;
	pthread_mutex_destroy(&journal->lock);
	free(journal->inherited);
	free(journal);
}

bool
journal_was_settled(const struct journal *journal)
{
	return journal->was_settled;
}

/* Returns the last note that an earlier run made of this call, unless it has expired. */
static const struct copy *
find_inherited(const struct journal *journal, uint64_t fingerprint)
{
	const struct copy key = { .note.fingerprint = fingerprint }, *found, *end;

	if (journal->inherited_count == 0)
		return NULL;
	found = bsearch(&key, journal->inherited, journal->inherited_count, sizeof(key),
			compare_fingerprints);
	if (found == NULL)
		return NULL;
	end = journal->inherited + journal->inherited_count;
	while (found + 1 < end && found[1].note.fingerprint == fingerprint)
		found++;
	return journal->recall_states[found - journal->inherited] != RECALL_EXPIRED ? found : NULL;
}

bool
journal_recall(const struct journal *journal, uint64_t fingerprint, struct journal_note *note)
{
	const struct copy *found = find_inherited(journal, fingerprint);

	if (found != NULL)
		*note = found->note;
	return found != NULL;
}

/*
 * An answer may have been lost with the last run. The longer the daemon has been away since, the
 * longer Linux waits between its attempts to connect.
 */
static int64_t
recall_time(const struct journal *journal, const struct copy *copy)
{
	if (!copy->note.answered)
		return RETRANSMIT_TIME_UNDELIVERED;
	return MIN(RETRANSMIT_TIME + journal->opened_at - copy->written_at,
		   RETRANSMIT_TIME_UNDELIVERED);
}

void
journal_expire(struct journal *journal, int64_t uptime, journal_is_cached *is_cached, void *context)
{
	pthread_mutex_lock(&journal->lock);
	for (size_t i = 0; i < journal->inherited_count; i++) {
		const struct copy *copy = &journal->inherited[i];
		_Atomic uint8_t *state = &journal->recall_states[i];

		if (*state == RECALL_EXPIRED)
			continue;
		if (is_cached(context, copy->note.fingerprint))
			*state = RECALL_CACHED;
		else if (*state == RECALL_CACHED || uptime >= recall_time(journal, copy))
			*state = RECALL_EXPIRED;
	}
	for (size_t i = 0; i < PLACES; i++) {
		/* Without this, inherit() takes neither copy of the place. */
		uint64_t *fingerprint = &journal->memory->places[i].begun.note.fingerprint;

		if (!journal->taken[i] && *fingerprint != 0 && !is_cached(context, *fingerprint) &&
		    find_inherited(journal, *fingerprint) == NULL)
			*fingerprint = 0;
	}
	pthread_mutex_unlock(&journal->lock);
}

static void
write_copy(struct copy *copy, const struct journal_note *note, int64_t now)
{
	copy->written_at = now;
	copy->note = *note;
	copy->checksum = checksum_of(copy);
}

uint32_t
journal_begin(struct journal *journal, const struct journal_note *note, int64_t now)
{
	struct memory *memory = journal->memory;
	uint32_t place = JOURNAL_NO_PLACE;

	pthread_mutex_lock(&journal->lock);
	for (uint32_t tries = 0; tries < PLACES && place == JOURNAL_NO_PLACE; tries++) {
		uint32_t next = memory->next++ % PLACES;

		if (!journal->taken[next]) {
			journal->taken[next] = true;
			place = next;
		}
	}
	pthread_mutex_unlock(&journal->lock);
	if (place != JOURNAL_NO_PLACE) {
		memory->places[place].ended.note.fingerprint = 0;
		write_copy(&memory->places[place].begun, note, now);
	}
	return place;
}

void
journal_end(struct journal *journal, uint32_t place, const struct journal_note *note, int64_t now)
{
	if (place == JOURNAL_NO_PLACE)
		return;
	write_copy(&journal->memory->places[place].ended, note, now);
	pthread_mutex_lock(&journal->lock);
	journal->taken[place] = false;
	pthread_mutex_unlock(&journal->lock);
}
