#include "proxy/invalidation/follower.h"

#include "proxy/base/clock.h"
#include "proxy/base/log.h"

/* So a read goes on every second tick. */
#define INTERVAL (150 * MILLISECOND)

/* While it is wary, a change shows as soon as it would by the stream. */
#define WARY_TRUST (500 * MILLISECOND)
#define MAX_WARY (3 * SECOND)

void
follower_init(struct follower *follower, struct stream *stream, struct publisher *publisher,
	      struct audience audience, struct position position)
{
	*follower = (struct follower){ .position = position,
				       .stream = stream,
				       .publisher = publisher,
				       .audience = audience,
				       .wary = true };
	stream_explain(NULL, follower->trouble);
	metacache_set_max_ttl(audience.volume, WARY_TRUST);
}

void
follower_stop(struct follower *follower)
{
	follower->stopped = true;
	metacache_set_max_ttl(follower->audience.volume, WARY_TRUST);
}

static void
relax(struct follower *follower)
{
	follower->wary = false;
	metacache_set_max_ttl(follower->audience.volume, META_FOREVER);
}

static void
recheck(struct follower *follower)
{
	follower->rechecks++;
	metacache_refresh_all(follower->audience.volume, meta_now());
}

static void
apply(const struct audience *audience, const struct news *news)
{
	nfs_fh3 object = handle_view(&news->object);
	int64_t now = meta_now();

	switch (news->kind) {
	case NEWS_CHECK:
		metacache_revalidate(audience->volume, &object, now);
		break;
	case NEWS_CHANGED:
		metacache_invalidate(audience->volume, &object, now);
		break;
	case NEWS_DATA:
		metacache_invalidate(audience->volume, &object, now);
		blocks_drop_file(audience->blocks, audience->export, &object, 0);
		break;
	case NEWS_MOVED:
		metacache_note_rename(audience->volume, &object, news->directory, now);
		break;
	case NEWS_FILES:
		metacache_refresh_files(audience->volume, &object, now);
		break;
	case NEWS_TREE:
		metacache_refresh(audience->volume, &object, now);
		break;
	case NEWS_ALL: /* once for a whole page */
		break;
	}
}

/*
 * Returns whether everything must be checked. Our own NEWS_ALL counts too, as other nodes take it
 * as payment for news that we have missed.
 */
static bool
take_in(struct follower *follower, const struct stream_entry *entry)
{
	unsigned char room[BULLETIN_MAX_SIZE];
	struct bulletin_reader reader = stream_open(follower->stream, entry, room);
	struct news news;
	bool foreign = reader.failed || reader.sender != follower->stream->cluster->run;
	bool all = false;

	follower->entries += foreign;
	while (bulletin_next(&reader, &news)) {
		all |= news.kind == NEWS_ALL;
		follower->news += foreign;
		if (foreign)
			apply(&follower->audience, &news);
	}
	if (all)
		publisher_forgive(follower->publisher, follower->current_at);
	if (reader.failed) {
		follower->unreadable++;
		follower->unreadable_at = clock_now();
		log_ratelimited("%s: " FOLLOWER_UNREADABLE, follower->stream->name);
	}
	return all || reader.failed;
}

static void ask(struct follower *follower);

/* Returns whether there is a page to act on. */
static bool
end_command(struct follower *follower, const redisReply *reply)
{
	follower->busy = false;
	if (stream_is_page(reply))
		return !follower->stopped;
	stream_explain(reply, follower->trouble);
	return false;
}

static void
note_current(struct follower *follower)
{
	follower->current_at = follower->asked_at;
	follower->heard_at = clock_now();
	relax(follower);
}

static void
on_page(void *context, const redisReply *reply)
{
	struct follower *follower = context;
	bool all = false;

	if (!end_command(follower, reply))
		return;
	if (stream_fate(reply, follower->position) != FATE_PRESENT) {
		log_warning("%s: news may have been missed, so everything is checked again",
			    follower->stream->name);
		follower->gaps++;
		follower->lost = true;
		recheck(follower);
		ask(follower);
		return;
	}
	for (size_t i = 1; i < reply->elements; i++) {
		struct stream_entry entry = stream_entry(reply, i);

		all |= take_in(follower, &entry);
		follower->position = entry.position;
	}
	if (all)
		recheck(follower);
	if (reply->elements < STREAM_PAGE) {
		note_current(follower);
	} else {
		follower->heard_at = clock_now();
		ask(follower);
	}
}

/* A node that had not read as far as the lost entries finds nothing amiss, so it must be told. */
static void
on_fate(void *context, const redisReply *reply)
{
	struct follower *follower = context;

	if (!end_command(follower, reply))
		return;
	if (stream_fate(reply, follower->position) == FATE_UNDONE)
		publisher_owe(follower->publisher, "the engine has lost news that it had taken");
	follower->lost = false;
	follower->position = (struct position){ 0 };
	ask(follower);
}

/* With no entry to hold on to, it could not tell an empty stream from one that was emptied. */
static void
on_end(void *context, const redisReply *reply)
{
	struct follower *follower = context;

	if (!end_command(follower, reply))
		return;
	if (reply->elements == 0) {
		snprintf(follower->trouble, sizeof(follower->trouble),
			 "the stream is empty, and takes no entry");
		publisher_prime(follower->publisher);
		return;
	}
	follower->position = stream_entry(reply, 0).position;
	recheck(follower);
	note_current(follower);
}

static void
ask(struct follower *follower)
{
	struct stream *stream = follower->stream;

	follower->asked_at = clock_now();
	if (follower->lost)
		follower->busy = stream_seek(stream, follower->position, on_fate, follower);
	else if (position_is_set(follower->position))
		follower->busy = stream_read(stream, follower->position, on_page, follower);
	else
		follower->busy = stream_seek(stream, follower->position, on_end, follower);
	if (!follower->busy)
		stream_explain(NULL, follower->trouble);
}

void
follower_advance(struct follower *follower)
{
	int64_t now = clock_now();

	if (follower->stopped)
		return;
	if (follower->began_at == 0)
		follower->began_at = follower->heard_at = now;
	if (follower->wary && now - follower->began_at >= MAX_WARY) {
		recheck(follower);
		relax(follower);
	}
	if (!follower->busy && now - follower->asked_at >= INTERVAL)
		ask(follower);
}
