/*
 * Notes on the latest mutations, in memory that outlives the process. After a crash the client
 * sends again whatever had no reply, and the next run must not take such a call for a new one. It
 * need not outlive the host, as the client does not. Any thread.
 */
#ifndef PROXY_WRITES_JOURNAL_H
#define PROXY_WRITES_JOURNAL_H

#include <stddef.h>

#include "proxy/fence/evidence.h"

#define JOURNAL_NO_INDEX UINT32_MAX

struct journal_entry {
	uint64_t fingerprint; /* of the client's call; never 0 */
	uint32_t xid;         /* toward the NAS */
	uint32_t answered;
	uint32_t status; /* of the answer */
	struct mutation_pre_state
		pre_state; /* once answered, before.handle is that of a new object */
};

struct journal;

/* Of the memory that a journal needs. */
size_t journal_size(void);

/*
 * Takes up what an earlier run left in `memory`, if that has the same format and `boot`, and
 * otherwise starts afresh. The memory stays the caller's.
 */
struct journal *journal_open(void *memory, uint64_t boot, int64_t now);

/* `settled` says that no abandoned mutation can still reach the NAS. */
void journal_close(struct journal *journal, bool clean);

/* Whether the last run said so. */
bool journal_was_clean(const struct journal *journal);

/* Finds the note that an earlier run made of this call, unless it has expired. */
bool journal_lookup(const struct journal *journal, uint64_t fingerprint,
		    struct journal_entry *entry);

typedef bool journal_in_drc_fn(void *context, uint64_t fingerprint);

/*
 * Erases the notes of calls that the client can no longer send again, for this run and the next.
 * A note lasts while its call is in the duplicate request cache. One from an earlier run also waits
 * for its call to come, for a part of `uptime`, the time for which this run has been reading calls.
 */
void journal_expire(struct journal *journal, int64_t uptime, journal_in_drc_fn *in_drc,
		    void *context);

/* Returns the note's place, which is kept for it until journal_end(); or JOURNAL_NO_INDEX. */
uint32_t journal_begin(struct journal *journal, const struct journal_entry *entry, int64_t now);
void journal_end(struct journal *journal, uint32_t index, const struct journal_entry *entry,
		 int64_t now);

#endif
