#include "proxy/invalidation/subscriber.h"

#include "proxy/invalidation/change_history_feed.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/meta/meta.h"

/* With a tick of 100 ms, this polls on every second tick. */
#define POLL_INTERVAL (150 * MILLISECOND)

/* If catching up after a start takes this long, a full recheck replaces the cap on the TTL. */
#define CATCH_UP_TIMEOUT (3 * SECOND)

/* While events are not being applied, this TTL shows changes about as soon as the stream would. */
#define CAPPED_TTL (500 * MILLISECOND)

static void
cap_ttl(struct subscriber *subscriber, bool capped)
{
	subscriber->ttl_capped = capped;
	metacache_set_max_ttl(subscriber->caches.meta_export, capped ? CAPPED_TTL : META_FOREVER);
}

static void
begin_at(struct subscriber *subscriber, struct stream_pos position)
{
	subscriber->position = position;
	subscriber->lookback = lookback_from(position);
	change_history_restart(subscriber->shared->history, position);
}

void
subscriber_init(struct subscriber *subscriber, struct publisher *publisher,
		struct inval_shared *shared, struct stream_pos position, struct inval_caches caches)
{
	*subscriber = (struct subscriber){ .stream = publisher->stream,
					   .publisher = publisher,
					   .lease = publisher->lease,
					   .shared = shared,
					   .caches = caches };
	begin_at(subscriber, position);
	inval_stream_format_error(NULL, &subscriber->errmsg);
	cap_ttl(subscriber, true);
}

void
subscriber_stop(struct subscriber *subscriber)
{
	subscriber->stopped = true;
	publisher_note_read(subscriber->publisher, false);
	cap_ttl(subscriber, true);
}

void
subscriber_recheck(struct subscriber *subscriber)
{
	subscriber->rechecks++;
	inval_apply(&subscriber->caches, &(struct inval_event){ .kind = INVAL_ALL });
}

/*
 * Applies the events of one entry, and returns whether a full recheck is needed. Our own INVAL_ALL
 * counts too, because other hosts rely on it to cover events of theirs that we missed.
 */
static bool
apply_entry(struct subscriber *subscriber, const struct aead_key *key,
	    const struct inval_entry *entry)
{
	unsigned char plaintext[INVAL_BATCH_MAX_SIZE];
	struct inval_batch_reader reader =
		inval_stream_decrypt(subscriber->stream, key, entry, plaintext);
	struct inval_event event;
	bool from_other_host =
		reader.failed || reader.sender != subscriber->stream->cluster->run_id;
	int64_t now = clock_now();
	size_t count = 0;
	bool all = false;

	subscriber->entries += from_other_host;
	change_history_append(subscriber->shared->history, entry->position, reader);
	lease_begin_entry(subscriber->lease, reader.lease, now);
	if (!ctime_range_is_empty(reader.lease))
		lease_watch_add_lease(subscriber->shared->watch, reader.lease, now);
	while (inval_batch_next(&reader, &event)) {
		bool applies = lease_note_event(subscriber->lease, &event, !from_other_host, now);

		if (event.is_recall)
			continue;
		count++;
		all |= event.kind == INVAL_ALL;
		subscriber->events += from_other_host;
		if (applies && event.kind != INVAL_ALL)
			inval_apply(&subscriber->caches, &event);
	}
	lease_end_entry(subscriber->lease, entry->position.time, count);
	if (all)
		publisher_recheck_published(subscriber->publisher, subscriber->caught_up_at);
	if (reader.failed) {
		lease_clear(subscriber->lease);
		subscriber->unreadable++;
		subscriber->unreadable_at = now;
		log_ratelimited("cluster_name %s: " SUBSCRIBER_UNREADABLE_MESSAGE,
				subscriber->stream->name);
	}
	return all || reader.failed;
}

static void send_next_command(struct subscriber *subscriber);
static void send_lookback(struct subscriber *subscriber);

/* Ends the command in flight, and returns whether `reply` is a page to act on. */
static bool
finish_command(struct subscriber *subscriber, const redisReply *reply)
{
	subscriber->busy = false;
	publisher_note_read(subscriber->publisher, inval_stream_is_page(reply));
	if (inval_stream_is_page(reply))
		return !subscriber->stopped;
	inval_stream_format_error(reply, &subscriber->errmsg);
	return false;
}

static void
mark_caught_up(struct subscriber *subscriber)
{
	struct inval_shared *shared = subscriber->shared;

	subscriber->caught_up_at = subscriber->requested_at;
	subscriber->progress_at = clock_now();
	cap_ttl(subscriber, false);
	lease_note_caught_up(subscriber->lease, subscriber->caught_up_at);
	lease_watch_note_caught_up(shared->watch, subscriber->caught_up_at,
				   subscriber->progress_at);
	change_history_note_caught_up(shared->history, subscriber->caught_up_at,
				      lease_watch_leased(shared->watch, subscriber->caught_up_at),
				      subscriber->published_before);
	publisher_note_caught_up(subscriber->publisher);
}

/*
 * If the lease's entry is lost too, a host that starts cannot find it. So events that were withheld
 * since the last poll count as lost.
 */
static void
note_gap(struct subscriber *subscriber)
{
	log_warning("cluster_name %s: invalidations may have been missed, so this host rechecks "
		    "its caches",
		    subscriber->stream->name);
	subscriber->gaps++;
	subscriber->position_lost = true;
	change_history_restart(subscriber->shared->history, (struct stream_pos){ 0 });
	if (subscriber->lease->withheld_at > subscriber->caught_up_at)
		publisher_need_recheck(subscriber->publisher, "Redis may have lost the lease");
	lease_clear(subscriber->lease);
	subscriber_recheck(subscriber);
}

static void
apply_page(struct subscriber *subscriber, const redisReply *page)
{
	struct aead_key key = inval_stream_key(subscriber->stream);
	bool all = false;

	for (size_t i = 1; i < page->elements; i++) {
		struct inval_entry entry = inval_stream_entry(page, i);

		all |= apply_entry(subscriber, &key, &entry);
		subscriber->position = entry.position;
	}
	if (all)
		subscriber_recheck(subscriber);
}

static void
on_page(void *context, const redisReply *reply)
{
	struct subscriber *subscriber = context;

	if (!finish_command(subscriber, reply))
		return;
	if (inval_stream_entry_status(reply, subscriber->position) != INVAL_ENTRY_PRESENT) {
		note_gap(subscriber);
		send_next_command(subscriber);
		return;
	}
	if (reply->elements > 1)
		apply_page(subscriber, reply);
	if (reply->elements < INVAL_PAGE_ENTRIES) {
		mark_caught_up(subscriber);
		if (!subscriber->lookback.done)
			send_lookback(subscriber);
	} else {
		subscriber->progress_at = clock_now();
		send_next_command(subscriber);
	}
}

/*
 * Finds out why our position is gone. After a rollback, a host that had not yet read the lost
 * entries sees no gap, so it has to be sent INVAL_ALL.
 */
static void
on_lost_position_reply(void *context, const redisReply *reply)
{
	struct subscriber *subscriber = context;

	if (!finish_command(subscriber, reply))
		return;
	if (inval_stream_entry_status(reply, subscriber->position) == INVAL_ENTRY_ROLLED_BACK)
		publisher_need_recheck(subscriber->publisher,
				       "Redis lost invalidations that it had acknowledged");
	subscriber->position_lost = false;
	subscriber->position = (struct stream_pos){ 0 };
	send_next_command(subscriber);
}

/*
 * Continues from the newest entry. An empty stream first gets an entry, because without one to
 * start from, a poll could not tell an idle stream from one that was flushed.
 */
static void
on_last_entry(void *context, const redisReply *reply)
{
	struct subscriber *subscriber = context;

	if (!finish_command(subscriber, reply))
		return;
	if (reply->elements == 0) {
		errmsg_set(&subscriber->errmsg,
			   "the invalidation stream is empty, and no entry could be appended");
		publisher_note_read(subscriber->publisher, false);
		publisher_add_empty_entry(subscriber->publisher);
		return;
	}
	begin_at(subscriber, inval_stream_entry(reply, 0).position);
	subscriber_recheck(subscriber);
	send_next_command(subscriber);
}

/* Once the leases are known, a poll that is due goes before the next page of the lookback. */
static void
on_lookback_page(void *context, const redisReply *reply)
{
	struct subscriber *subscriber = context;
	struct lookback *lookback = &subscriber->lookback;
	bool had_leases = lookback->has_leases;

	if (!finish_command(subscriber, reply))
		return;
	lookback_add_page(lookback, reply, subscriber->stream, subscriber->shared,
			  subscriber->lease);
	if (!had_leases || clock_now() - subscriber->requested_at >= POLL_INTERVAL)
		send_next_command(subscriber);
	else if (!lookback->done)
		send_lookback(subscriber);
}

static void
send_lookback(struct subscriber *subscriber)
{
	subscriber->busy = inval_stream_read_back(subscriber->stream, subscriber->lookback.position,
						  on_lookback_page, subscriber);
}

static void
send_next_command(struct subscriber *subscriber)
{
	struct inval_stream *stream = subscriber->stream;

	subscriber->requested_at = clock_now();
	subscriber->published_before = subscriber->publisher->done_before;
	if (subscriber->position_lost)
		subscriber->busy = inval_stream_seek(stream, subscriber->position,
						     on_lost_position_reply, subscriber);
	else if (!stream_pos_is_set(subscriber->position))
		subscriber->busy =
			inval_stream_seek(stream, subscriber->position, on_last_entry, subscriber);
	else if (!subscriber->lookback.has_leases)
		send_lookback(subscriber);
	else
		subscriber->busy =
			inval_stream_read(stream, subscriber->position, on_page, subscriber);
	if (!subscriber->busy)
		inval_stream_format_error(NULL, &subscriber->errmsg);
}

void
subscriber_tick(struct subscriber *subscriber)
{
	int64_t now = clock_now();

	if (subscriber->stopped)
		return;
	if (subscriber->started_at == 0)
		subscriber->started_at = subscriber->progress_at = now;
	if (subscriber->ttl_capped && now - subscriber->started_at >= CATCH_UP_TIMEOUT) {
		subscriber_recheck(subscriber);
		cap_ttl(subscriber, false);
	}
	if (!subscriber->busy && (now - subscriber->requested_at >= POLL_INTERVAL ||
				  publisher_wants_poll(subscriber->publisher)))
		send_next_command(subscriber);
}
