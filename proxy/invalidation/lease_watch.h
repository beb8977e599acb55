/*
 * Finds the objects that this host must not trust for long, because a reply from the NAS has shown
 * them with a ctime within a lease (lease.h). Their changes may not be published, so each comes due
 * for invalidation shortly after such a reply. An object that this host does not use costs nothing.
 *
 * A reply can also fall under a lease that this host has not read yet. So all other replies are
 * remembered until a poll that was sent LEASE_BACKDATE after them has caught up.
 *
 * Any thread may call these functions. They do no I/O and read no clock.
 */
#ifndef PROXY_INVALIDATION_LEASE_WATCH_H
#define PROXY_INVALIDATION_LEASE_WATCH_H

#include "nfs/reply.h"
#include "proxy/invalidation/inval_event.h"
#include "proxy/lib/clock.h"

/* An object comes due this long after the reply. */
#define LEASE_WATCH_DELAY (400 * MILLISECOND)

struct lease_watch;

/* A lease_observation sums up one or more replies that had the attributes of an object. */
struct lease_observation {
	struct handle object;
	enum inval_kind kind; /* the event that invalidates what was cached from them */
	struct ctime_range ctimes;
	int64_t sent_at; /* of the first call */
};

/* `unchecked` is what lease_watch_unchecked() returned at the end of the previous run. */
struct lease_watch *lease_watch_new(struct ctime_range unchecked, int64_t now);
void lease_watch_free(struct lease_watch *watch);

/* Notes each object that has attributes in `reply`. */
void lease_watch_note_reply(struct lease_watch *watch, struct call *call, struct reply *reply,
			    int64_t sent_at, int64_t now);

/* Notes an object that this host takes from another host's reply. */
void lease_watch_note_import(struct lease_watch *watch, const nfs_fh3 *object, nfstime3 ctime,
			     int64_t now);

/* Adds a lease that was read at `now`. */
void lease_watch_add_lease(struct lease_watch *watch, struct ctime_range range, int64_t now);

/* Records that the leases in all entries appended before `time` have been added. */
void lease_watch_note_caught_up(struct lease_watch *watch, int64_t time, int64_t now);

/*
 * Takes the next object that is due at `now`, or returns false. If there were too many to remember,
 * its kind is INVAL_ALL.
 */
bool lease_watch_take(struct lease_watch *watch, int64_t now, struct lease_observation *due);

/* Returns a range that includes all leases that some host may still be using. */
struct ctime_range lease_watch_leased(struct lease_watch *watch, int64_t now);

/* Returns a range that includes the ctimes of all replies that an unread lease could cover. */
struct ctime_range lease_watch_unchecked(struct lease_watch *watch);

#endif
