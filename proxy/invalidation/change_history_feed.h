/*
 * Keeps a change_history up to date. Only the main thread may call these functions, except where
 * noted.
 */
#ifndef PROXY_INVALIDATION_CHANGE_HISTORY_FEED_H
#define PROXY_INVALIDATION_CHANGE_HISTORY_FEED_H

#include "proxy/invalidation/change_history.h"
#include "proxy/invalidation/inval_event.h"
#include "proxy/invalidation/lease_watch.h"
#include "proxy/invalidation/stream_pos.h"

/* `watch` is shown each object that the history reports as unchanged, as a lease may yet cover it.
 */
struct change_history *change_history_new(struct lease_watch *watch);
void change_history_free(struct change_history *history);

/* Forgets everything, and begins again after the entry at `position`, which may be unset. */
void change_history_restart(struct change_history *history, struct stream_pos position);

/*
 * Adds the entry at `position`, which follows the last one. Call this before its events are
 * applied. `reader` has not been read from.
 */
void change_history_append(struct change_history *history, struct stream_pos position,
			   struct inval_batch_reader reader);

/*
 * Adds the entry at the history's beginning, and then each one before it. Returns false once
 * earlier entries are of no use.
 */
bool change_history_prepend(struct change_history *history, struct stream_pos position,
			    struct inval_batch_reader reader);

/*
 * Records that all entries appended before `time` have been added. `leased` includes the leases in
 * force. This host's own changes from before `own_time` are in those entries, or under a lease.
 */
void change_history_note_caught_up(struct change_history *history, int64_t time,
				   struct ctime_range leased, int64_t own_time);

/* Records a change of this host's, after its event was queued. Any thread may call this. */
void change_history_note_own(struct change_history *history, const struct inval_event *event,
			     int64_t now);

#endif
