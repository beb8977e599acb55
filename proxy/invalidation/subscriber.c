#include "proxy/invalidation/subscriber.h"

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

void
subscriber_init(struct subscriber *subscriber, struct inval_stream *stream,
		struct publisher *publisher, struct stream_pos position, struct inval_caches caches)
{
	*subscriber = (struct subscriber){
		.position = position, .stream = stream, .publisher = publisher, .caches = caches
	};
	inval_stream_format_error(NULL, subscriber->errmsg);
	cap_ttl(subscriber, true);
}

void
subscriber_stop(struct subscriber *subscriber)
{
	subscriber->stopped = true;
	cap_ttl(subscriber, true);
}

static void
recheck_all(struct subscriber *subscriber)
{
	subscriber->rechecks++;
	inval_apply(&subscriber->caches, &(struct inval_event){ .kind = INVAL_ALL });
}

/*
 * Applies the events of one entry, and returns whether a full recheck is needed. Our own INVAL_ALL
 * counts too, because other hosts rely on it to cover events of theirs that we missed.
 */
static bool
apply_entry(struct subscriber *subscriber, const struct inval_entry *entry)
{
	unsigned char plaintext[INVAL_BATCH_MAX_SIZE];
	struct inval_batch_reader reader =
		inval_stream_decrypt(subscriber->stream, entry, plaintext);
	struct inval_event event;
	bool from_other_host =
		reader.failed || reader.sender != subscriber->stream->cluster->run_id;
	bool all = false;

	subscriber->entries += from_other_host;
	while (inval_batch_next(&reader, &event)) {
		all |= event.kind == INVAL_ALL;
		subscriber->events += from_other_host;
		if (from_other_host && event.kind != INVAL_ALL)
			inval_apply(&subscriber->caches, &event);
	}
	if (all)
		publisher_recheck_published(subscriber->publisher, subscriber->caught_up_at);
	if (reader.failed) {
		subscriber->unreadable++;
		subscriber->unreadable_at = clock_now();
		log_ratelimited("cluster_name %s: " SUBSCRIBER_UNREADABLE_MESSAGE,
				subscriber->stream->name);
	}
	return all || reader.failed;
}

static void send_next_command(struct subscriber *subscriber);

/* Ends the command in flight, and returns whether `reply` is a page to act on. */
static bool
finish_command(struct subscriber *subscriber, const redisReply *reply)
{
	subscriber->busy = false;
	if (inval_stream_is_page(reply))
		return !subscriber->stopped;
	inval_stream_format_error(reply, subscriber->errmsg);
	return false;
}

static void
mark_caught_up(struct subscriber *subscriber)
{
	subscriber->caught_up_at = subscriber->requested_at;
	subscriber->progress_at = clock_now();
	cap_ttl(subscriber, false);
}

static void
on_page(void *context, const redisReply *reply)
{
	struct subscriber *subscriber = context;
	bool all = false;

	if (!finish_command(subscriber, reply))
		return;
	if (inval_stream_entry_status(reply, subscriber->position) != INVAL_ENTRY_PRESENT) {
		log_warning("cluster_name %s: invalidations may have been missed, so this host "
			    "rechecks its caches",
			    subscriber->stream->name);
		subscriber->gaps++;
		subscriber->position_lost = true;
		recheck_all(subscriber);
		send_next_command(subscriber);
		return;
	}
	for (size_t i = 1; i < reply->elements; i++) {
		struct inval_entry entry = inval_stream_entry(reply, i);

		all |= apply_entry(subscriber, &entry);
		subscriber->position = entry.position;
	}
	if (all)
		recheck_all(subscriber);
	if (reply->elements < INVAL_PAGE_ENTRIES) {
		mark_caught_up(subscriber);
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
		snprintf(subscriber->errmsg, sizeof(subscriber->errmsg),
			 "the invalidation stream is empty, and no entry could be appended");
		publisher_add_empty_entry(subscriber->publisher);
		return;
	}
	subscriber->position = inval_stream_entry(reply, 0).position;
	recheck_all(subscriber);
	mark_caught_up(subscriber);
}

static void
send_next_command(struct subscriber *subscriber)
{
	struct inval_stream *stream = subscriber->stream;

	subscriber->requested_at = clock_now();
	if (subscriber->position_lost)
		subscriber->busy = inval_stream_seek(stream, subscriber->position,
						     on_lost_position_reply, subscriber);
	else if (stream_pos_is_set(subscriber->position))
		subscriber->busy =
			inval_stream_read(stream, subscriber->position, on_page, subscriber);
	else
		subscriber->busy =
			inval_stream_seek(stream, subscriber->position, on_last_entry, subscriber);
	if (!subscriber->busy)
		inval_stream_format_error(NULL, subscriber->errmsg);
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
		recheck_all(subscriber);
		cap_ttl(subscriber, false);
	}
	if (!subscriber->busy && now - subscriber->requested_at >= POLL_INTERVAL)
		send_next_command(subscriber);
}
