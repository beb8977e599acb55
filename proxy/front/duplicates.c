#include "proxy/front/duplicates.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "nfs/wire.h"
#include "proxy/base/memory.h"
#include "proxy/base/retransmit.h"

#define SHARDS 16
#define BUCKETS 1024 /* of a shard */

/*
 * Each kind of reply has a history of its own. A stream of writes must not push out calls that
 * cannot be repeated, and neither may push out a reply that the client is sure to ask for.
 */
enum history_kind {
	HISTORY_WRITES,
	HISTORY_OTHERS,
	HISTORY_UNDELIVERED,
	HISTORY_COUNT,
};

static const struct {
	size_t capacity; /* in a shard */
	int64_t lifetime;
} history_limits[HISTORY_COUNT] = {
	[HISTORY_WRITES] = { 512, RETRANSMIT_TIME },
	[HISTORY_OTHERS] = { 1536, RETRANSMIT_TIME },
	[HISTORY_UNDELIVERED] = { 1536, RETRANSMIT_TIME_UNDELIVERED },
};

struct sent_call {
	LIST_ENTRY(sent_call) in_bucket;
	uint64_t fingerprint;
	uint64_t connection; /* on which it came last */
	struct buffer *reply;

	/* These are set once it has a reply. */
	TAILQ_ENTRY(sent_call) by_age;
	enum history_kind kind;
	bool is_write;
	int64_t answered_at; /* the last time, by clock_now() */
	int64_t expires_at;  /* by the cache's own clock */
};

struct history {
	TAILQ_HEAD(, sent_call) calls; /* oldest first */
	size_t count;
};

LIST_HEAD(bucket, sent_call);

struct shard {
	pthread_mutex_t lock;
	int64_t clock;
	struct history histories[HISTORY_COUNT];
	struct bucket buckets[BUCKETS];
};

struct duplicates {
	struct shard shards[SHARDS];
};

struct duplicates *
duplicates_new(void)
{
	struct duplicates *duplicates = NEW(struct duplicates);

	for (struct shard *shard = duplicates->shards; shard < duplicates->shards + SHARDS;
	     shard++) {
		pthread_mutex_init(&shard->lock, NULL);
		for (enum history_kind kind = 0; kind < HISTORY_COUNT; kind++)
			TAILQ_INIT(&shard->histories[kind].calls);
	}
	return duplicates;
}

static void
forget(struct sent_call *call)
{
	LIST_REMOVE(call, in_bucket);
	buffer_release(call->reply);
	free(call);
}

static void
leave_history(struct history *history, struct sent_call *call)
{
	TAILQ_REMOVE(&history->calls, call, by_age);
	history->count--;
}

/* Forgets the replies that have expired, and the oldest of those beyond `capacity`. */
static void
trim(struct history *history, size_t capacity, int64_t clock)
{
	struct sent_call *call, *next;

	for (call = TAILQ_FIRST(&history->calls);
	     call != NULL && (history->count > capacity || call->expires_at <= clock);
	     call = next) {
		next = TAILQ_NEXT(call, by_age);
		leave_history(history, call);
		forget(call);
	}
}

/* Starts the lifetime of a reply that is in no history. */
static void
join_history(struct shard *shard, struct sent_call *call, bool undelivered)
{
	enum history_kind usual = call->is_write ? HISTORY_WRITES : HISTORY_OTHERS;
	enum history_kind kind = undelivered ? HISTORY_UNDELIVERED : usual;
	struct history *history = &shard->histories[kind];

	trim(history, history_limits[kind].capacity - 1, shard->clock);
	call->kind = kind;
	call->expires_at = shard->clock + history_limits[kind].lifetime;
	TAILQ_INSERT_TAIL(&history->calls, call, by_age);
	history->count++;
}

void
duplicates_free(struct duplicates *duplicates)
{
	for (struct shard *shard = duplicates->shards; shard < duplicates->shards + SHARDS;
	     shard++) {
		for (enum history_kind kind = 0; kind < HISTORY_COUNT; kind++)
			trim(&shard->histories[kind], 0, shard->clock);
		pthread_mutex_destroy(&shard->lock);
	}
	free(duplicates);
}

uint64_t
duplicates_fingerprint(const struct rpc_header *header, const struct credential *caller,
		       const struct buffer *record)
{
	uint64_t parts[] = { header->xid, header->procedure, credential_hash(caller),
			     XXH3_64bits(record->data + header->size,
					 record->size - header->size) };
	uint64_t fingerprint = XXH3_64bits(parts, sizeof(parts));

	return fingerprint != 0 ? fingerprint : 1;
}

static struct shard *
lock_shard(struct duplicates *duplicates, uint64_t fingerprint)
{
	struct shard *shard = &duplicates->shards[fingerprint % SHARDS];

	pthread_mutex_lock(&shard->lock);
	return shard;
}

static struct bucket *
bucket_of(struct shard *shard, uint64_t fingerprint)
{
	return &shard->buckets[fingerprint / SHARDS % BUCKETS];
}

static struct sent_call *
find(struct shard *shard, uint64_t fingerprint)
{
	struct sent_call *call;

	LIST_FOREACH(call, bucket_of(shard, fingerprint), in_bucket)
		if (call->fingerprint == fingerprint)
			break;
	return call;
}

enum sighted
duplicates_look(struct duplicates *duplicates, uint64_t fingerprint, uint64_t connection,
		bool enter, struct buffer **reply, int64_t now)
{
	struct shard *shard = lock_shard(duplicates, fingerprint);
	struct sent_call *call = find(shard, fingerprint);
	enum sighted sighted = SIGHTED_NEVER;

	if (call != NULL && call->reply != NULL) {
		sighted = SIGHTED_ANSWERED;
		*reply = buffer_hold(call->reply);
		call->answered_at = now;
		leave_history(&shard->histories[call->kind], call);
		join_history(shard, call, false);
	} else if (call != NULL) {
		sighted = call->connection == connection ? SIGHTED_PENDING_HERE : SIGHTED_PENDING;
	} else if (enter) {
		call = NEW(struct sent_call);
		call->fingerprint = fingerprint;
		LIST_INSERT_HEAD(bucket_of(shard, fingerprint), call, in_bucket);
	}
	if (call != NULL)
		call->connection = connection;
	pthread_mutex_unlock(&shard->lock);
	return sighted;
}

bool
duplicates_contains(struct duplicates *duplicates, uint64_t fingerprint)
{
	struct shard *shard = lock_shard(duplicates, fingerprint);
	bool found = find(shard, fingerprint) != NULL;

	pthread_mutex_unlock(&shard->lock);
	return found;
}

void
duplicates_settle(struct duplicates *duplicates, uint64_t fingerprint,
		  const struct cached_reply *reply, int64_t now)
{
	struct shard *shard = lock_shard(duplicates, fingerprint);
	struct sent_call *call = find(shard, fingerprint);

	assert(call != NULL && call->reply == NULL);
	if (reply == NULL) {
		forget(call);
	} else {
		call->reply = must(buffer_copy(reply->bytes.iov_base, reply->bytes.iov_len));
		call->is_write = reply->is_write;
		call->answered_at = now;
		join_history(shard, call, reply->undelivered);
	}
	pthread_mutex_unlock(&shard->lock);
}

static void
mark_undelivered(struct shard *shard, struct history *history, uint64_t connection, int64_t since)
{
	struct sent_call *call, *next;

	for (call = TAILQ_FIRST(&history->calls); call != NULL; call = next) {
		next = TAILQ_NEXT(call, by_age);
		if (call->connection == connection && call->answered_at >= since) {
			leave_history(history, call);
			join_history(shard, call, true);
		}
	}
}

void
duplicates_mark_undelivered(struct duplicates *duplicates, uint64_t connection, int64_t since)
{
	for (struct shard *shard = duplicates->shards; shard < duplicates->shards + SHARDS;
	     shard++) {
		pthread_mutex_lock(&shard->lock);
		mark_undelivered(shard, &shard->histories[HISTORY_WRITES], connection, since);
		mark_undelivered(shard, &shard->histories[HISTORY_OTHERS], connection, since);
		pthread_mutex_unlock(&shard->lock);
	}
}

int64_t
duplicates_advance(struct duplicates *duplicates, int64_t span)
{
	int64_t clock = 0;

	for (struct shard *shard = duplicates->shards; shard < duplicates->shards + SHARDS;
	     shard++) {
		pthread_mutex_lock(&shard->lock);
		clock = shard->clock += span;
		for (enum history_kind kind = 0; kind < HISTORY_COUNT; kind++)
			trim(&shard->histories[kind], history_limits[kind].capacity, clock);
		pthread_mutex_unlock(&shard->lock);
	}
	return clock;
}
