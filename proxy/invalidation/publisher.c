#include "proxy/invalidation/publisher.h"

#include "proxy/base/clock.h"
#include "proxy/base/log.h"

/* Between two entries, unless so many pieces of news are waiting. */
#define GATHERING (300 * MILLISECOND)
#define FULL_ENTRY 128

/* Every node reads the last entry again and again, so a larger one is followed by a blank. */
#define SMALL_ENTRY 256

/* The nodes that one event has put in debt have read on by then, so one payment does for all. */
#define GRACE (500 * MILLISECOND)
#define TURN_INTERVAL SECOND

/* After this long, followers have read an entry, and it is they who miss it if it is lost. */
#define WATCH (10 * SECOND)
#define WATCH_INTERVAL SECOND

/* A stream cannot both lose its end and be trimmed past that point within this time. */
#define SHORT_ABSENCE (5 * SECOND)

static void
begin_draft(struct publisher *publisher)
{
	bulletin_begin(&publisher->draft, publisher->stream->cluster->run);
	publisher->draft_pays = false;
}

void
publisher_init(struct publisher *publisher, struct stream *stream, struct backlog *backlog,
	       struct position written)
{
	*publisher = (struct publisher){
		.stream = stream, .backlog = backlog, .witness = written, .written_at = clock_now()
	};
	begin_draft(publisher);
}

void
publisher_owe(struct publisher *publisher, const char *cause)
{
	int64_t now = clock_now();

	if (publisher->owed_at == 0) {
		log_warning("%s: all hosts will check everything again, as %s",
			    publisher->stream->name, cause);
		publisher->turn_due = now + GRACE;
	}
	publisher->owed_at = now;
}

void
publisher_forgive(struct publisher *publisher, int64_t since)
{
	if (publisher->owed_at >= since)
		return;
	publisher->owed_at = 0;
	publisher->has_turn = false;
}

void
publisher_prime(struct publisher *publisher)
{
	publisher->wants_blank = true;
}

static void
note_trouble(struct publisher *publisher, const redisReply *reply)
{
	if (publisher->stuck_since == 0)
		publisher->stuck_since = clock_now();
	stream_explain(reply, publisher->trouble);
}

static void
note_sending(struct publisher *publisher, bool sent)
{
	publisher->busy = sent;
	if (!sent)
		note_trouble(publisher, NULL);
}

static void
on_sought(void *context, const redisReply *reply)
{
	struct publisher *publisher = context;
	enum fate fate = stream_fate(reply, publisher->witness);
	int64_t now = clock_now();

	publisher->busy = false;
	if (fate == FATE_UNKNOWN) {
		note_trouble(publisher, reply);
		return;
	}
	/* Each node that has missed an expired entry finds that out by itself. */
	if (fate == FATE_UNDONE ||
	    (fate == FATE_EXPIRED &&
	     (publisher->seen_at == 0 || now - publisher->seen_at > SHORT_ABSENCE)))
		publisher_owe(publisher, "the engine may have lost news of this host's changes");
	if (position_is_set(publisher->successor) || fate != FATE_PRESENT ||
	    publisher->sought_at - publisher->written_at > WATCH)
		publisher->witness = publisher->successor;
	publisher->successor = (struct position){ 0 };
	publisher->seen_at = publisher->sought_at;
	publisher_advance(publisher, false);
}

static void
note_published(struct publisher *publisher)
{
	publisher->entries++;
	publisher->stuck_since = 0;
	publisher->wants_blank = publisher->draft.size > SMALL_ENTRY;
	if (publisher->draft_pays) {
		publisher_forgive(publisher, publisher->appended_at);
		publisher->has_turn = false;
	}
	if (publisher->draft.count == 0)
		return;
	publisher->written_at = clock_now();
	if (position_is_set(publisher->witness)) {
		publisher->successor = publisher->appended;
	} else {
		publisher->witness = publisher->appended;
		publisher->seen_at = publisher->sought_at = publisher->appended_at;
	}
}

static void
on_appended(void *context, const redisReply *reply)
{
	struct publisher *publisher = context;
	bool published = stream_appended(reply, &publisher->appended);

	publisher->busy = false;
	publisher->settled = backlog_counts(publisher->backlog).taken;
	if (published) {
		note_published(publisher);
	} else {
		note_trouble(publisher, reply);
		publisher->failures++;
		if (publisher->draft.count > 0)
			publisher_owe(publisher,
				      "news of this host's changes could not be published");
	}
	begin_draft(publisher);
	if (published)
		publisher_advance(publisher, false);
}

/* An engine that refuses to keep turns must not keep the fleet from hearing of a loss. */
static void
on_turn(void *context, const redisReply *reply)
{
	struct publisher *publisher = context;

	publisher->busy = false;
	if (reply == NULL) {
		note_trouble(publisher, reply);
		return;
	}
	publisher->has_turn = reply->type != REDIS_REPLY_NIL && publisher->owed_at != 0;
	publisher_advance(publisher, false);
}

static bool
must_seek(const struct publisher *publisher, int64_t now)
{
	return position_is_set(publisher->successor) ||
	       (position_is_set(publisher->witness) &&
		now - publisher->sought_at >= WATCH_INTERVAL);
}

static bool
must_ask_turn(const struct publisher *publisher, int64_t now)
{
	return publisher->owed_at != 0 && !publisher->has_turn && !publisher->stopping &&
	       now >= publisher->turn_due;
}

/* A draft that could not be sent is kept for the next time. */
static void
append(struct publisher *publisher, bool hurry, int64_t now)
{
	struct bulletin *draft = &publisher->draft;
	bool due = hurry || now - publisher->appended_at >= GATHERING;
	struct backlog_counts counts = backlog_counts(publisher->backlog);

	if (!due && (counts.added - counts.taken < FULL_ENTRY || publisher->stuck_since != 0))
		return;
	if (publisher->owed_at != 0 && (publisher->has_turn || publisher->stopping) &&
	    !publisher->draft_pays)
		publisher->draft_pays = bulletin_add(draft, &(struct news){ .kind = NEWS_ALL });
	backlog_take(publisher->backlog, draft);
	if (draft->count == 0 && !publisher->wants_blank)
		return;
	publisher->appended_at = now;
	note_sending(publisher, stream_append(publisher->stream, draft, &publisher->appended,
					      on_appended, publisher));
}

static void
note_overflow(struct publisher *publisher)
{
	uint64_t dropped = backlog_counts(publisher->backlog).dropped;

	if (dropped != publisher->dropped)
		publisher_owe(publisher, "this host has made more changes than could wait");
	publisher->dropped = dropped;
}

void
publisher_advance(struct publisher *publisher, bool hurry)
{
	int64_t now = clock_now();

	note_overflow(publisher);
	if (publisher->busy)
		return;
	if (must_seek(publisher, now)) {
		publisher->sought_at = now;
		note_sending(publisher, stream_seek(publisher->stream, publisher->witness,
						    on_sought, publisher));
	} else if (must_ask_turn(publisher, now)) {
		publisher->turn_due = now + TURN_INTERVAL;
		note_sending(publisher, stream_take_turn(publisher->stream, on_turn, publisher));
	} else {
		append(publisher, hurry || (publisher->stopping && publisher->stuck_since == 0),
		       now);
	}
	if (publisher_is_done(publisher))
		publisher->stuck_since = 0;
}

bool
publisher_finish(struct publisher *publisher)
{
	publisher->stopping = true;
	publisher_advance(publisher, false);
	return publisher_is_done(publisher) && !publisher->busy;
}

bool
publisher_is_done(const struct publisher *publisher)
{
	struct backlog_counts counts = backlog_counts(publisher->backlog);

	return publisher->owed_at == 0 && counts.added == publisher->settled &&
	       counts.dropped == publisher->dropped && !position_is_set(publisher->successor);
}
