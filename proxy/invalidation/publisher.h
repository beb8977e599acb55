/*
 * Appends the events in the backlog to the Redis stream, with one command in flight at a time. It
 * leaves out those that the lease covers, and takes and renews the lease. Only the main thread may
 * call these functions.
 *
 * An entry is appended straight after the subscriber has caught up. When many hosts begin to write
 * at once, most then find that another has taken the lease and published their directory. And hosts
 * cannot append faster than they read, so a burst does not keep the lease from taking effect.
 *
 * Events can be lost: the backlog overflows, an append fails, or a Redis failover drops entries
 * that were acknowledged. The publisher then needs a recheck, and publishes INVAL_ALL. A lock in
 * Redis limits how often the hosts do that, and any host's INVAL_ALL covers all earlier losses.
 */
#ifndef PROXY_INVALIDATION_PUBLISHER_H
#define PROXY_INVALIDATION_PUBLISHER_H

#include "proxy/invalidation/backlog.h"
#include "proxy/invalidation/inval_stream.h"
#include "proxy/invalidation/lease.h"

struct publisher {
	/* Other modules may read the fields in this first group. */
	uint64_t entries, failures;
	uint64_t events_done; /* events that were published, withheld or given up */
	int64_t done_before;  /* all events queued before this time are published or withheld */
	int64_t recheck_needed_at; /* time of the latest loss that is not covered yet, or 0 */
	int64_t stuck_since;       /* since when failing commands have delayed events, or 0 */
	struct errmsg errmsg;

	struct inval_stream *stream;
	struct backlog *backlog;
	struct lease *lease;

	/* The subscriber's progress. */
	int64_t read_at; /* of its last reply; 0 if that was an error */
	int64_t caught_up_at;
	bool just_caught_up;

	uint64_t dropped; /* the backlog's `dropped` when last checked */
	bool busy, stopping;
	bool wants_empty_entry; /* append an entry even if there are no events */

	struct inval_batch batch;
	bool batch_has_recheck;
	int64_t appended_at;
	int64_t emptied_at; /* `batch` has the last of the events queued before this time */
	struct stream_pos appended;

	bool has_recheck_lock;
	int64_t lock_attempt_at;

	/*
	 * A failover can only remove entries from the end of the stream. So while our entry
	 * `watched` exists, all our earlier entries do too. A newer entry waits in `next_watched`
	 * until `watched` has been checked once more.
	 */
	struct stream_pos watched, next_watched;
	int64_t written_at, checked_at, seen_at;
};

/* `written` is the `watched` entry of the previous run. */
void publisher_init(struct publisher *publisher, struct inval_stream *stream,
		    struct backlog *backlog, struct lease *lease, struct stream_pos written);

/*
 * Sends the next command, if one is due. With `immediate`, the publisher does not wait for more
 * events to fill the batch.
 */
void publisher_tick(struct publisher *publisher, bool immediate);

/* The subscriber reports each reply, and each time that it has caught up. */
void publisher_note_read(struct publisher *publisher, bool succeeded);
void publisher_note_caught_up(struct publisher *publisher);

/* Returns true if events wait only for a poll, and that should be sent ahead of its time. */
bool publisher_wants_poll(const struct publisher *publisher);

/*
 * Prepares to stop: from now on events are sent at once, and INVAL_ALL is sent without the lock.
 * Returns whether nothing is left to send.
 */
bool publisher_flush(struct publisher *publisher);

/* Records that events may have been lost, so that INVAL_ALL is published. `cause` is logged. */
void publisher_need_recheck(struct publisher *publisher, const char *cause);

/* Reports that some host appended INVAL_ALL after `since`, which covers the losses before then. */
void publisher_recheck_published(struct publisher *publisher, int64_t since);

/*
 * Appends an entry even if there are no events, so that the stream is not empty. It does not wait
 * for the next tick, as each host that polls meanwhile would append one too.
 */
void publisher_add_empty_entry(struct publisher *publisher);

/* Returns whether all events have been published and checked, and no recheck is needed. */
bool publisher_is_done(const struct publisher *publisher);

#endif
