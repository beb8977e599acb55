/*
 * The journal records the latest mutations other than WRITE in the file CONTROL.journal.
 *
 * After the daemon crashes, the client retransmits every call that had no reply. The next run must
 * not mistake such a call for a new one, and finds its answer here, or what is needed to tell
 * whether it ran. The journal does not have to survive a reboot, because the client's calls do not
 * either. doc/formats.md describes the file.
 *
 * Any thread may call these functions.
 */
#ifndef PROXY_WRITES_JOURNAL_H
#define PROXY_WRITES_JOURNAL_H

#include <stddef.h>

#include "proxy/fence/evidence.h"

#define JOURNAL_NO_INDEX UINT32_MAX

struct journal_entry {
	uint64_t fingerprint; /* of the client's call; never 0 */
	uint32_t xid;         /* used toward the NAS */
	uint32_t answered;
	uint32_t status; /* of the reply, if `answered` */

	/* Once `answered`, pre_state.before.handle is the handle of the new object, if any. */
	struct mutation_pre_state pre_state;
};

struct journal;

/* Returns the size of the memory that journal_open() needs. */
size_t journal_size(void);

/*
 * Restores an earlier run's entries from `memory` if the format and `boot` match, and otherwise
 * starts empty. `memory` remains the caller's.
 */
struct journal *journal_open(void *memory, uint64_t boot, int64_t now);

/* `clean` means that no abandoned mutation can still run on the NAS. */
void journal_close(struct journal *journal, bool clean);

/* Returns whether the last run closed the journal as clean. */
bool journal_was_clean(const struct journal *journal);

/* Finds an earlier run's entry for this call. Returns false if it is missing or has expired. */
bool journal_lookup(const struct journal *journal, uint64_t fingerprint,
		    struct journal_entry *entry);

typedef bool journal_in_drc_fn(void *context, uint64_t fingerprint);

/*
 * Erases the entries of calls that the client can no longer retransmit, to this run or the next. An
 * entry lasts while its call is in the duplicate request cache. A restored entry also waits a
 * limited time for its call to arrive. That time is measured by `uptime`, which is how long this
 * run has been reading calls.
 */
void journal_expire(struct journal *journal, int64_t uptime, journal_in_drc_fn *in_drc,
		    void *context);

/*
 * Records a mutation before it is sent. Returns an index that stays reserved until journal_end(),
 * or JOURNAL_NO_INDEX if all are in use. journal_end() records the answer, and accepts either.
 */
uint32_t journal_begin(struct journal *journal, const struct journal_entry *entry, int64_t now);
void journal_end(struct journal *journal, uint32_t index, const struct journal_entry *entry,
		 int64_t now);

#endif
