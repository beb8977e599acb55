/*
 * Lets a host leave out the events for objects that keep changing. Only the main thread may call
 * these functions. They do no I/O and read no clock.
 *
 * A lease is a range of ctimes, which any host may put in an entry of the stream. All hosts share
 * that one lease, which lasts LEASE_TERM unless some host renews it. Meanwhile no host trusts a
 * version with such a ctime for more than a moment (lease_watch.h). All hosts compare the same
 * numbers from the NAS, so their own clocks need not agree with it or with each other.
 *
 * A host may therefore withhold an event if the object's ctime has been within the lease ever since
 * the other hosts last dropped the object. It knows that, and is then a holder of the object:
 * - if it created the object under the lease, or just before;
 * - for a file, if the latest event with a ctime is its own;
 * - for a directory, after anybody's event with a ctime, as many hosts write to one directory.
 *
 * A recall takes an object from its holders, so that all hosts can trust it before it has aged out
 * of the lease. Its next change is published.
 */
#ifndef PROXY_INVALIDATION_LEASE_H
#define PROXY_INVALIDATION_LEASE_H

#include <sys/queue.h>

#include "metacache/hashtable.h"
#include "proxy/invalidation/inval_event.h"
#include "proxy/lib/clock.h"

#define LEASE_TERM (30 * SECOND)

/* A lease also ends after this many further entries, so that a host that starts can find it. */
#define LEASE_MAX_ENTRIES 1024

/* A lease also covers the objects that were created up to this long before a host read it. */
#define LEASE_BACKDATE (1500 * MILLISECOND)

/* A host withholds events only if it has read all entries that are older than this. */
#define LEASE_MAX_LAG SECOND

struct lease {
	/* Other modules may use the fields in this first group. */
	bool enabled;      /* this host may ask for leases and withhold events */
	uint64_t withheld; /* events */
	int64_t withheld_at;

	struct ctime_range range; /* it stays when the lease expires */
	int64_t began_at, read_at, expires_at;
	int64_t renew_margin; /* how long before `expires_at` this host renews; random */
	unsigned entries_since;
	int64_t caught_up_at;

	/* The load on the stream, in the period that began at the id `period_start`. */
	uint64_t period_start;
	size_t period_entries, period_events;
	int64_t busy_until, heavy_until;
	int64_t renewable_until;

	struct hashtable objects;
	TAILQ_HEAD(, leased_object) by_age;
	int64_t complete_since; /* `objects` reflects all events that were read after this time */
	int64_t recalled_at;    /* when any host's recall was last read */
};

/* `seed` is a random number. */
void lease_init(struct lease *lease, uint64_t seed);

/* Ends the lease for this host and frees its memory. Call this whenever an entry was missed. */
void lease_clear(struct lease *lease);

/*
 * The subscriber passes on all that it reads, in order, including this host's own entries. An entry
 * begins with lease_begin_entry(), with an empty `range` unless it has a lease, and ends with
 * lease_end_entry(). `id_time` is the first half of its id.
 */
void lease_begin_entry(struct lease *lease, struct ctime_range range, int64_t now);
void lease_end_entry(struct lease *lease, uint64_t id_time, size_t event_count);

/*
 * Returns true if this host must apply the event. That includes one of its own that makes the other
 * hosts holders of a directory, as it may have come to trust the directory since its change.
 */
bool lease_note_event(struct lease *lease, const struct inval_event *event, bool own, int64_t now);

/* Records that all entries appended before `time` have been passed on. */
void lease_note_caught_up(struct lease *lease, int64_t time);

/* Records a lease from before this host began to read. This host may renew it, but not use it. */
void lease_note_earlier(struct lease *lease, struct ctime_range range, int64_t now);

bool lease_in_force(const struct lease *lease, int64_t now);

/*
 * Returns true if a lease is in force or may be proposed, so that entries need format 2. That holds
 * for a host that lags too, so that it is a holder once it has caught up.
 */
bool lease_is_wanted(const struct lease *lease, int64_t now);

/* Returns true if leases are off for this host, though many hosts have been writing. */
bool lease_should_be_enabled(const struct lease *lease, int64_t now);

/* Returns true if `event`, of this host, need not be published. Pass each event once, in order. */
bool lease_withholds(struct lease *lease, const struct inval_event *event, int64_t now);

/*
 * Returns the lease to put in the next entry, or an empty range if none is due. `ctime` is that of
 * this host's latest change.
 */
struct ctime_range lease_propose(const struct lease *lease, int64_t ctime, int64_t now);

/* Returns true if no other host can have withheld an event for `handle` since `since`. */
bool lease_excludes_others(const struct lease *lease, const struct handle *handle, int64_t since);

/* Returns true if this host should now recall an object that it uses, which has this ctime. */
bool lease_wants_recall(const struct lease *lease, int64_t ctime, int64_t now);

#endif
