#include "proxy/front/drc.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "nfs/wire.h"
#include "proxy/core/retransmit.h"
#include "proxy/lib/memory.h"

#define SHARDS 16
#define BUCKETS 1024 /* of a shard */

/*
 * Each kind of reply has a history of its own. A stream of writes must not push out calls that
 * cannot be repeated, and neither may push out a reply that the client is sure to ask for.
 */
enum drc_lru_kind {
	LRU_WRITES,
	LRU_OTHERS,
	LRU_UNDELIVERED,
	LRU_COUNT,
};

static const struct {
	size_t capacity; /* in a shard */
	int64_t lifetime;
} lru_limits[LRU_COUNT] = {
	[LRU_WRITES] = { 512, RETRANSMIT_TIME },
	[LRU_OTHERS] = { 1536, RETRANSMIT_TIME },
	[LRU_UNDELIVERED] = { 1536, RETRANSMIT_TIME_UNDELIVERED },
};

struct drc_entry {
	LIST_ENTRY(drc_entry) bucket_entry;
	uint64_t fingerprint;
	uint64_t conn_serial; /* on which it came last */
	struct buffer *reply;

	/* These are set once it has a reply. */
	TAILQ_ENTRY(drc_entry) lru_entry;
	enum drc_lru_kind lru;
	bool is_write;
	int64_t answered_at; /* the last time, by clock_now() */
	int64_t expires_at;  /* by the cache's own clock */
};

struct drc_lru {
	TAILQ_HEAD(, drc_entry) entries; /* oldest first */
	size_t count;
};

LIST_HEAD(drc_bucket, drc_entry);

struct drc_shard {
	pthread_mutex_t lock;
	int64_t clock;
	struct drc_lru lrus[LRU_COUNT];
	struct drc_bucket buckets[BUCKETS];
};

struct drc {
	struct drc_shard shards[SHARDS];
};

struct drc *
drc_new(void)
{
	struct drc *drc = NEW(struct drc);

	for (struct drc_shard *shard = drc->shards; shard < drc->shards + SHARDS; shard++) {
		pthread_mutex_init(&shard->lock, NULL);
		for (enum drc_lru_kind kind = 0; kind < LRU_COUNT; kind++)
			TAILQ_INIT(&shard->lrus[kind].entries);
	}
	return drc;
}

static void
free_entry(struct drc_entry *entry)
{
	LIST_REMOVE(entry, bucket_entry);
	buffer_release(entry->reply);
	free(entry);
}

static void
lru_remove(struct drc_lru *lru, struct drc_entry *entry)
{
	TAILQ_REMOVE(&lru->entries, entry, lru_entry);
	lru->count--;
}

/* Forgets the replies that have expired, and the oldest of those beyond `capacity`. */
static void
lru_trim(struct drc_lru *lru, size_t capacity, int64_t clock)
{
	struct drc_entry *entry, *next;

	for (entry = TAILQ_FIRST(&lru->entries);
	     entry != NULL && (lru->count > capacity || entry->expires_at <= clock); entry = next) {
		next = TAILQ_NEXT(entry, lru_entry);
		lru_remove(lru, entry);
		free_entry(entry);
	}
}

/* Starts the lifetime of a reply that is in no history. */
static void
lru_add(struct drc_shard *shard, struct drc_entry *entry, bool undelivered)
{
	enum drc_lru_kind usual = entry->is_write ? LRU_WRITES : LRU_OTHERS;
	enum drc_lru_kind kind = undelivered ? LRU_UNDELIVERED : usual;
	struct drc_lru *lru = &shard->lrus[kind];

	lru_trim(lru, lru_limits[kind].capacity - 1, shard->clock);
	entry->lru = kind;
	entry->expires_at = shard->clock + lru_limits[kind].lifetime;
	TAILQ_INSERT_TAIL(&lru->entries, entry, lru_entry);
	lru->count++;
}

void
drc_free(struct drc *drc)
{
	for (struct drc_shard *shard = drc->shards; shard < drc->shards + SHARDS; shard++) {
		for (enum drc_lru_kind kind = 0; kind < LRU_COUNT; kind++)
			lru_trim(&shard->lrus[kind], 0, shard->clock);
		pthread_mutex_destroy(&shard->lock);
	}
	free(drc);
}

uint64_t
drc_fingerprint(const struct rpc_header *header, const struct credential *caller,
		const struct buffer *record)
{
	uint64_t parts[] = { header->xid, header->procedure, credential_hash(caller),
			     XXH3_64bits(record->data + header->size,
					 record->size - header->size) };
	uint64_t fingerprint = XXH3_64bits(parts, sizeof(parts));

	return fingerprint != 0 ? fingerprint : 1;
}

static struct drc_shard *
lock_shard(struct drc *drc, uint64_t fingerprint)
{
	struct drc_shard *shard = &drc->shards[fingerprint % SHARDS];

	pthread_mutex_lock(&shard->lock);
	return shard;
}

static struct drc_bucket *
bucket_of(struct drc_shard *shard, uint64_t fingerprint)
{
	return &shard->buckets[fingerprint / SHARDS % BUCKETS];
}

static struct drc_entry *
find_entry(struct drc_shard *shard, uint64_t fingerprint)
{
	struct drc_entry *entry;

	LIST_FOREACH(entry, bucket_of(shard, fingerprint), bucket_entry)
		if (entry->fingerprint == fingerprint)
			break;
	return entry;
}

enum drc_status
drc_lookup(struct drc *drc, uint64_t fingerprint, uint64_t conn_serial, bool insert,
	   struct buffer **reply, int64_t now)
{
	struct drc_shard *shard = lock_shard(drc, fingerprint);
	struct drc_entry *entry = find_entry(shard, fingerprint);
	enum drc_status status = DRC_NEW;

	if (entry != NULL && entry->reply != NULL) {
		status = DRC_REPLIED;
		*reply = buffer_hold(entry->reply);
		entry->answered_at = now;
		lru_remove(&shard->lrus[entry->lru], entry);
		lru_add(shard, entry, false);
	} else if (entry != NULL) {
		status = entry->conn_serial == conn_serial ? DRC_IN_PROGRESS_SAME_CONN
							   : DRC_IN_PROGRESS;
	} else if (insert) {
		entry = NEW(struct drc_entry);
		entry->fingerprint = fingerprint;
		LIST_INSERT_HEAD(bucket_of(shard, fingerprint), entry, bucket_entry);
	}
	if (entry != NULL)
		entry->conn_serial = conn_serial;
	pthread_mutex_unlock(&shard->lock);
	return status;
}

bool
drc_contains(struct drc *drc, uint64_t fingerprint)
{
	struct drc_shard *shard = lock_shard(drc, fingerprint);
	bool found = find_entry(shard, fingerprint) != NULL;

	pthread_mutex_unlock(&shard->lock);
	return found;
}

void
drc_complete(struct drc *drc, uint64_t fingerprint, const struct drc_reply *reply, int64_t now)
{
	struct drc_shard *shard = lock_shard(drc, fingerprint);
	struct drc_entry *entry = find_entry(shard, fingerprint);

	assert(entry != NULL && entry->reply == NULL);
	if (reply == NULL) {
		free_entry(entry);
	} else {
		entry->reply = must(buffer_copy(reply->bytes.iov_base, reply->bytes.iov_len));
		entry->is_write = reply->is_write;
		entry->answered_at = now;
		lru_add(shard, entry, reply->undelivered);
	}
	pthread_mutex_unlock(&shard->lock);
}

static void
mark_undelivered(struct drc_shard *shard, struct drc_lru *lru, uint64_t conn_serial, int64_t since)
{
	struct drc_entry *entry, *next;

	for (entry = TAILQ_FIRST(&lru->entries); entry != NULL; entry = next) {
		next = TAILQ_NEXT(entry, lru_entry);
		if (entry->conn_serial == conn_serial && entry->answered_at >= since) {
			lru_remove(lru, entry);
			lru_add(shard, entry, true);
		}
	}
}

void
drc_mark_undelivered(struct drc *drc, uint64_t conn_serial, int64_t since)
{
	for (struct drc_shard *shard = drc->shards; shard < drc->shards + SHARDS; shard++) {
		pthread_mutex_lock(&shard->lock);
		mark_undelivered(shard, &shard->lrus[LRU_WRITES], conn_serial, since);
		mark_undelivered(shard, &shard->lrus[LRU_OTHERS], conn_serial, since);
		pthread_mutex_unlock(&shard->lock);
	}
}

int64_t
drc_advance_clock(struct drc *drc, int64_t elapsed)
{
	int64_t clock = 0;

	for (struct drc_shard *shard = drc->shards; shard < drc->shards + SHARDS; shard++) {
		pthread_mutex_lock(&shard->lock);
		clock = shard->clock += elapsed;
		for (enum drc_lru_kind kind = 0; kind < LRU_COUNT; kind++)
			lru_trim(&shard->lrus[kind], lru_limits[kind].capacity, clock);
		pthread_mutex_unlock(&shard->lock);
	}
	return clock;
}
