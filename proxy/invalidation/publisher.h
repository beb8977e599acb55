/*
 * Appends the backlog to a stream, one command at a time. When news of ours may not have reached
 * it, or may have been lost from it, the publisher owes the fleet a INVAL_ALL. Main thread.
 */
#ifndef PROXY_INVALIDATION_PUBLISHER_H
#define PROXY_INVALIDATION_PUBLISHER_H

#include "proxy/invalidation/backlog.h"
#include "proxy/invalidation/inval_stream.h"

struct publisher {
	/* For anyone to read. */
	uint64_t entries, failures;
	uint64_t events_done; /* of the backlog's `added`, those that are published or given up */
	int64_t recheck_needed_at; /* when the latest cause of the debt arose; or 0 */
	int64_t stuck_since;       /* since when news has waited for commands that fail; or 0 */
	char errmsg[INVAL_ERRMSG_SIZE];

	struct inval_stream *stream;
	struct backlog *backlog;
	uint64_t dropped; /* of the backlog's, as last seen */
	bool busy, stopping;
	bool wants_empty_entry; /* an entry, even if it has no news */

	struct inval_batch batch;
	bool batch_has_recheck;
	int64_t appended_at;
	struct stream_pos appended;

	bool has_recheck_lock;
	int64_t lock_attempt_at;

	/*
	 * A failover takes entries off the stream's end. So while `witness` is there, so are all
	 * our earlier ones. A `successor` takes its place once it has been seen again.
	 */
	struct stream_pos watched, next_watched;
	int64_t written_at, checked_at, seen_at;
};

/* `written` is the last run's witness. */
void publisher_init(struct publisher *publisher, struct inval_stream *stream,
		    struct backlog *backlog, struct stream_pos written);

/* With `hurry`, it does not wait for more news to gather. */
void publisher_tick(struct publisher *publisher, bool immediate);

/* Has it hurry from now on, and pay out of turn. Returns whether it has nothing left to send. */
bool publisher_flush(struct publisher *publisher);

/* `cause` is for the log. */
void publisher_need_recheck(struct publisher *publisher, const char *cause);

/* Another node has appended a INVAL_ALL after that time. */
void publisher_recheck_published(struct publisher *publisher, int64_t since);

/* Has it append an entry, so that the stream is not empty. */
void publisher_add_empty_entry(struct publisher *publisher);

/* Whether no news is owed, waiting or under way. */
bool publisher_is_done(const struct publisher *publisher);

#endif
