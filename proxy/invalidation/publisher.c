#include "proxy/invalidation/publisher.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"

/* Entries are at least BATCH_INTERVAL apart, unless BATCH_EVENTS events are waiting. */
#define BATCH_INTERVAL (300 * MILLISECOND)
#define BATCH_EVENTS 128

/* An entry does not wait for a subscriber that has had no reply for this long. */
#define READ_TIMEOUT (2 * SECOND)

/*
 * Every poll of every host reads the stream's last entry again. So an entry that is larger than
 * this is followed by an empty one.
 */
#define SMALL_ENTRY_SIZE 256

/*
 * One failure often makes many hosts need a recheck. After this delay they have all polled again,
 * so a single INVAL_ALL covers all of them.
 */
#define RECHECK_DELAY (500 * MILLISECOND)
#define LOCK_RETRY_INTERVAL SECOND

/*
 * Our latest entry is checked every WATCH_INTERVAL, for WATCH_WINDOW. By then the subscribers have
 * read it, and will notice themselves if it is lost.
 */
#define WATCH_WINDOW (10 * SECOND)
#define WATCH_INTERVAL SECOND

/* A stream cannot both lose its end and be trimmed past that point in less than this time. */
#define MIN_TRIM_TIME (5 * SECOND)

static void
start_batch(struct publisher *publisher)
{
	inval_batch_init(&publisher->batch, publisher->stream->cluster->run_id);
	publisher->batch_has_recheck = false;
}

void
publisher_init(struct publisher *publisher, struct inval_stream *stream, struct backlog *backlog,
	       struct lease *lease, struct stream_pos written)
{
	*publisher = (struct publisher){ .stream = stream,
					 .backlog = backlog,
					 .lease = lease,
					 .watched = written,
					 .written_at = clock_now() };
	start_batch(publisher);
}

void
publisher_need_recheck(struct publisher *publisher, const char *cause)
{
	int64_t now = clock_now();

	if (publisher->recheck_needed_at == 0) {
		log_warning("cluster_name %s: all hosts will recheck their caches, because %s",
			    publisher->stream->name, cause);
		publisher->lock_attempt_at = now + RECHECK_DELAY;
	}
	publisher->recheck_needed_at = now;
}

void
publisher_recheck_published(struct publisher *publisher, int64_t since)
{
	if (publisher->recheck_needed_at >= since)
		return;
	publisher->recheck_needed_at = 0;
	publisher->has_recheck_lock = false;
}

void
publisher_add_empty_entry(struct publisher *publisher)
{
	publisher->wants_empty_entry = true;
	publisher_tick(publisher, false);
}

static void
record_error(struct publisher *publisher, const redisReply *reply)
{
	if (publisher->stuck_since == 0)
		publisher->stuck_since = clock_now();
	inval_stream_format_error(reply, &publisher->errmsg);
}

static void
record_send(struct publisher *publisher, bool sent)
{
	publisher->busy = sent;
	if (!sent)
		record_error(publisher, NULL);
}

static void
on_watched_entry_reply(void *context, const redisReply *reply)
{
	struct publisher *publisher = context;
	enum inval_entry_status status = inval_stream_entry_status(reply, publisher->watched);
	int64_t now = clock_now();

	publisher->busy = false;
	if (status == INVAL_ENTRY_UNKNOWN) {
		record_error(publisher, reply);
		return;
	}
	/*
	 * An entry that merely expired needs no INVAL_ALL, because each host that missed it notices
	 * the gap. But after a long absence, expiry could hide a rollback.
	 */
	if (status == INVAL_ENTRY_ROLLED_BACK ||
	    (status == INVAL_ENTRY_EXPIRED &&
	     (publisher->seen_at == 0 || now - publisher->seen_at > MIN_TRIM_TIME)))
		publisher_need_recheck(publisher, "Redis may have lost this host's invalidations");
	if (stream_pos_is_set(publisher->next_watched) || status != INVAL_ENTRY_PRESENT ||
	    publisher->checked_at - publisher->written_at > WATCH_WINDOW)
		publisher->watched = publisher->next_watched;
	publisher->next_watched = (struct stream_pos){ 0 };
	publisher->seen_at = publisher->checked_at;
	publisher_tick(publisher, false);
}

static void
record_published(struct publisher *publisher)
{
	publisher->entries++;
	publisher->stuck_since = 0;
	publisher->wants_empty_entry = publisher->batch.size > SMALL_ENTRY_SIZE;
	if (publisher->batch_has_recheck) {
		publisher_recheck_published(publisher, publisher->appended_at);
		publisher->has_recheck_lock = false;
	}
	if (publisher->batch.count == 0)
		return;
	publisher->written_at = clock_now();
	if (stream_pos_is_set(publisher->watched)) {
		publisher->next_watched = publisher->appended;
	} else {
		publisher->watched = publisher->appended;
		publisher->seen_at = publisher->checked_at = publisher->appended_at;
	}
}

static void
finish_batch(struct publisher *publisher)
{
	publisher->events_done = backlog_counts(publisher->backlog).taken;
	if (publisher->recheck_needed_at == 0)
		publisher->done_before = publisher->emptied_at;
	start_batch(publisher);
}

static void
on_append_reply(void *context, const redisReply *reply)
{
	struct publisher *publisher = context;
	bool published = inval_stream_parse_id(reply, &publisher->appended);

	publisher->busy = false;
	if (published) {
		record_published(publisher);
	} else {
		record_error(publisher, reply);
		publisher->failures++;
		if (publisher->batch.count > 0)
			publisher_need_recheck(publisher,
					       "this host's invalidations could not be published");
	}
	finish_batch(publisher);
	if (published)
		publisher_tick(publisher, false);
}

/*
 * An error counts as getting the lock, because a Redis that refuses the SET must not keep the other
 * hosts from learning of a loss.
 */
static void
on_lock_reply(void *context, const redisReply *reply)
{
	struct publisher *publisher = context;

	publisher->busy = false;
	if (reply == NULL) {
		record_error(publisher, reply);
		return;
	}
	publisher->has_recheck_lock =
		reply->type != REDIS_REPLY_NIL && publisher->recheck_needed_at != 0;
	publisher_tick(publisher, false);
}

static bool
must_check_watched(const struct publisher *publisher, int64_t now)
{
	return stream_pos_is_set(publisher->next_watched) ||
	       (stream_pos_is_set(publisher->watched) &&
		now - publisher->checked_at >= WATCH_INTERVAL);
}

static bool
must_take_lock(const struct publisher *publisher, int64_t now)
{
	return publisher->recheck_needed_at != 0 && !publisher->has_recheck_lock &&
	       !publisher->stopping && now >= publisher->lock_attempt_at;
}

static uint64_t
count_waiting(const struct publisher *publisher)
{
	struct backlog_counts counts = backlog_counts(publisher->backlog);

	return counts.added - counts.taken;
}

static bool
batch_is_due(const struct publisher *publisher, int64_t now)
{
	bool reading = publisher->read_at != 0 && now - publisher->read_at < READ_TIMEOUT;

	if (count_waiting(publisher) >= BATCH_EVENTS && publisher->stuck_since == 0)
		return !reading || now - publisher->caught_up_at <= LEASE_MAX_LAG;
	return (!reading || publisher->just_caught_up) &&
	       now - publisher->appended_at >= BATCH_INTERVAL;
}

/* Moves events from the backlog into the batch. Returns the time of their latest change, or 0. */
static int64_t
fill_batch(struct publisher *publisher, int64_t now)
{
	struct inval_batch *batch = &publisher->batch;
	struct inval_event event;
	int64_t latest = 0;

	while (inval_batch_has_room(batch)) {
		if (!backlog_take(publisher->backlog, &event)) {
			publisher->emptied_at = now;
			break;
		}
		latest = MAX(latest, event.changed.end);
		if (!lease_withholds(publisher->lease, &event, now))
			inval_batch_add(batch, &event);
	}
	return latest;
}

/* If the command cannot be sent, the batch's events are kept for the next attempt. */
static void
append_batch(struct publisher *publisher, int64_t now)
{
	struct inval_batch *batch = &publisher->batch;
	struct ctime_range lease = { 0 };
	int64_t latest;

	if (batch->count == 0 && lease_is_wanted(publisher->lease, now))
		inval_batch_init_leased(batch, publisher->stream->cluster->run_id);
	if (publisher->recheck_needed_at != 0 &&
	    (publisher->has_recheck_lock || publisher->stopping) && !publisher->batch_has_recheck)
		publisher->batch_has_recheck =
			inval_batch_add(batch, &(struct inval_event){ .kind = INVAL_ALL });
	latest = fill_batch(publisher, now);
	if (inval_batch_is_leased(batch)) {
		lease = lease_propose(publisher->lease, latest, now);
		inval_batch_set_lease(batch, lease);
	}
	if (batch->count == 0 && ctime_range_is_empty(lease) && !publisher->wants_empty_entry) {
		finish_batch(publisher);
		return;
	}
	publisher->appended_at = now;
	record_send(publisher, inval_stream_append(publisher->stream, batch, &publisher->appended,
						   on_append_reply, publisher));
}

static void
check_overflow(struct publisher *publisher)
{
	uint64_t dropped = backlog_counts(publisher->backlog).dropped;

	if (dropped != publisher->dropped)
		publisher_need_recheck(publisher, "the invalidation queue overflowed");
	publisher->dropped = dropped;
}

void
publisher_tick(struct publisher *publisher, bool immediate)
{
	int64_t now = clock_now();

	check_overflow(publisher);
	if (publisher->busy)
		return;
	if (must_check_watched(publisher, now)) {
		publisher->checked_at = now;
		record_send(publisher, inval_stream_seek(publisher->stream, publisher->watched,
							 on_watched_entry_reply, publisher));
	} else if (must_take_lock(publisher, now)) {
		publisher->lock_attempt_at = now + LOCK_RETRY_INTERVAL;
		record_send(publisher,
			    inval_stream_lock_recheck(publisher->stream, on_lock_reply, publisher));
	} else {
		if (immediate || (publisher->stopping && publisher->stuck_since == 0) ||
		    batch_is_due(publisher, now))
			append_batch(publisher, now);
		publisher->just_caught_up = false;
	}
	if (publisher_is_done(publisher))
		publisher->stuck_since = 0;
}

void
publisher_note_read(struct publisher *publisher, bool succeeded)
{
	publisher->read_at = succeeded ? clock_now() : 0;
}

void
publisher_note_caught_up(struct publisher *publisher)
{
	publisher->caught_up_at = clock_now();
	publisher->just_caught_up = true;
	publisher_tick(publisher, false);
}

/* Under a lease, a writer nearly always has events, and few of them are published. */
bool
publisher_wants_poll(const struct publisher *publisher)
{
	int64_t now = clock_now();

	return publisher->read_at != 0 && count_waiting(publisher) > 0 &&
	       now - publisher->appended_at >= BATCH_INTERVAL &&
	       !lease_in_force(publisher->lease, now);
}

bool
publisher_flush(struct publisher *publisher)
{
	publisher->stopping = true;
	publisher_tick(publisher, false);
	return publisher_is_done(publisher) && !publisher->busy;
}

bool
publisher_is_done(const struct publisher *publisher)
{
	struct backlog_counts counts = backlog_counts(publisher->backlog);

	return publisher->recheck_needed_at == 0 && counts.added == publisher->events_done &&
	       counts.dropped == publisher->dropped && !stream_pos_is_set(publisher->next_watched);
}
