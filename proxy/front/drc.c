#include "proxy/front/drc.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "metacache/hashtable.h"
#include "nfs/wire.h"
#include "proxy/core/retransmit.h"
#include "proxy/front/client_conn.h"
#include "proxy/front/dispatch.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* Each shard has its own lock, so that workers seldom contend. */
#define SHARDS 16

/* Beyond this many on one worker, a retransmission is dropped, and the client sends it again. */
#define MAX_WAITERS 32768

/* A sweep locks every shard and the journal, and lifetimes of minutes need no finer steps. */
#define SWEEP_INTERVAL (10 * SECOND)

/* An idle worker ticks once a second, so a longer gap means that the process was stopped. */
#define MAX_TICK_GAP (2 * SECOND)

/*
 * Each call advances the clock by at least this many nanoseconds, so that XIDs cannot wrap while
 * the clock stands still.
 */
#define MIN_CALL_TIME INT64_C(250)

_Static_assert(RETRANSMIT_TIME_UNDELIVERED / MIN_CALL_TIME < UINT32_MAX,
	       "an entry must expire before its XID comes round again");

/*
 * Each kind of reply has its own LRU list. A stream of WRITEs must not evict the replies to
 * non-idempotent calls, and neither may evict an undelivered reply, which the client is sure to ask
 * for.
 */
enum drc_lru_kind {
	LRU_WRITES,
	LRU_OTHERS,
	LRU_UNDELIVERED,
	LRU_COUNT,
};

static const struct {
	size_t capacity; /* in each shard */
	int64_t lifetime;
} lru_limits[LRU_COUNT] = {
	[LRU_WRITES] = { 512, RETRANSMIT_TIME },
	[LRU_OTHERS] = { 1536, RETRANSMIT_TIME },
	[LRU_UNDELIVERED] = { 1536, RETRANSMIT_TIME_UNDELIVERED },
};

struct drc_entry {
	struct hashtable_item item;
	uint64_t fingerprint;
	uint64_t conn_serial; /* the connection on which the call last arrived */
	struct buffer *reply;

	/* These are set once `reply` is. */
	TAILQ_ENTRY(drc_entry) lru_entry;
	enum drc_lru_kind lru;
	bool is_write;
	int64_t replied_at; /* when the reply was last sent, by clock_now() */
	int64_t expires_at; /* by the cache's own clock */
};

struct drc_lru {
	TAILQ_HEAD(, drc_entry) entries; /* oldest first */
	size_t count;
};

struct drc_shard {
	pthread_mutex_t lock;
	int64_t clock;
	struct drc_lru lrus[LRU_COUNT];
	struct hashtable table;
};

struct drc {
	struct drc_shard shards[SHARDS];

	_Atomic int64_t swept_at;
	_Atomic int64_t time_not_reading; /* since swept_at, summed over the workers */
	_Atomic uint64_t calls;           /* likewise */
};

/* A drc_waiter is a retransmission that waits for the reply to its original. */
struct drc_waiter {
	TAILQ_ENTRY(drc_waiter) entry;
	struct rpc_peer peer;
	uint64_t fingerprint;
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

/* The remainder of the division has chosen the shard. */
static uint64_t
hash_entry(const struct hashtable_item *item)
{
	return CONTAINER_OF(item, struct drc_entry, item)->fingerprint / SHARDS;
}

static struct drc_entry *
find_entry(const struct drc_shard *shard, uint64_t fingerprint)
{
	struct hashtable_item *item =
		hashtable_find(&shard->table, fingerprint / SHARDS, hash_entry);

	return item != NULL ? CONTAINER_OF(item, struct drc_entry, item) : NULL;
}

static void
free_entry(struct drc_shard *shard, struct drc_entry *entry)
{
	hashtable_remove(&shard->table, &entry->item, hash_entry(&entry->item));
	buffer_release(entry->reply);
	free(entry);
}

static void
lru_remove(struct drc_lru *lru, struct drc_entry *entry)
{
	TAILQ_REMOVE(&lru->entries, entry, lru_entry);
	lru->count--;
}

/* Frees the entries that have expired, and the oldest ones beyond `capacity`. */
static void
lru_trim(struct drc_shard *shard, struct drc_lru *lru, size_t capacity)
{
	struct drc_entry *entry, *next;

	for (entry = TAILQ_FIRST(&lru->entries);
	     entry != NULL && (lru->count > capacity || entry->expires_at <= shard->clock);
	     entry = next) {
		next = TAILQ_NEXT(entry, lru_entry);
		lru_remove(lru, entry);
		free_entry(shard, entry);
	}
}

/* Starts the lifetime of an entry that is in no LRU list. */
static void
lru_add(struct drc_shard *shard, struct drc_entry *entry, bool undelivered)
{
	enum drc_lru_kind usual = entry->is_write ? LRU_WRITES : LRU_OTHERS;
	enum drc_lru_kind kind = undelivered ? LRU_UNDELIVERED : usual;
	struct drc_lru *lru = &shard->lrus[kind];

	lru_trim(shard, lru, lru_limits[kind].capacity - 1);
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
			lru_trim(shard, &shard->lrus[kind], 0);
		hashtable_clear(&shard->table);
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
		entry->replied_at = now;
		lru_remove(&shard->lrus[entry->lru], entry);
		lru_add(shard, entry, false);
	} else if (entry != NULL) {
		status = entry->conn_serial == conn_serial ? DRC_IN_PROGRESS_SAME_CONN
							   : DRC_IN_PROGRESS;
	} else if (insert) {
		entry = NEW(struct drc_entry);
		entry->fingerprint = fingerprint;
		if (!hashtable_insert(&shard->table, &entry->item, fingerprint / SHARDS,
				      hash_entry))
			must(NULL);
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
		free_entry(shard, entry);
	} else {
		entry->reply = must(buffer_copy(reply->bytes.iov_base, reply->bytes.iov_len));
		entry->is_write = reply->is_write;
		entry->replied_at = now;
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
		if (entry->conn_serial == conn_serial && entry->replied_at >= since) {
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
			lru_trim(shard, &shard->lrus[kind], lru_limits[kind].capacity);
		pthread_mutex_unlock(&shard->lock);
	}
	return clock;
}

static bool
is_cached(void *drc, uint64_t fingerprint)
{
	return drc_contains(drc, fingerprint);
}

void
drc_expire(struct drc *drc, struct journal *journal, struct worker_interval interval)
{
	int64_t swept_at = drc->swept_at, now = interval.end, by_time, by_calls;

	if (interval.paused || now - interval.start > MAX_TICK_GAP)
		drc->time_not_reading += now - interval.start;
	drc->calls += interval.calls;
	if ((swept_at != 0 && now - swept_at < SWEEP_INTERVAL) ||
	    !atomic_compare_exchange_strong(&drc->swept_at, &swept_at, now) || swept_at == 0)
		return;
	by_time = now - swept_at - atomic_exchange(&drc->time_not_reading, 0);
	by_calls = (int64_t)atomic_exchange(&drc->calls, 0) * MIN_CALL_TIME;
	journal_expire(journal, drc_advance_clock(drc, MAX(by_time, by_calls)), is_cached, drc);
}

static enum drc_status
lookup_and_reply(struct front *front, const struct rpc_peer *peer, uint64_t fingerprint,
		 bool insert)
{
	struct buffer *reply = NULL;
	enum drc_status status =
		drc_lookup(front->shared.drc, fingerprint, client_conn_serial(peer->conn), insert,
			   &reply, clock_now());

	if (status == DRC_REPLIED) {
		rpc_peer_send_reply(
			peer, &(struct encoded_reply){ .head = { reply->data, reply->size } });
		buffer_release(reply);
	}
	return status;
}

bool
drc_handle_retransmission(struct front *front, const struct rpc_peer *peer, uint64_t fingerprint,
			  bool insert)
{
	enum drc_status status = lookup_and_reply(front, peer, fingerprint, insert);

	if (status == DRC_IN_PROGRESS && front->drc_waiter_count < MAX_WAITERS) {
		struct drc_waiter *waiter = NEW(struct drc_waiter);

		waiter->peer = *peer;
		waiter->fingerprint = fingerprint;
		rpc_peer_hold(peer);
		TAILQ_INSERT_TAIL(&front->drc_waiters, waiter, entry);
		front->drc_waiter_count++;
		front_wake(front);
	}
	return status != DRC_NEW;
}

/* Returns true if the waiter must go on waiting. */
static bool
poll_waiter(struct front *front, const struct drc_waiter *waiter)
{
	enum drc_status status;

	if (client_conn_is_closed(waiter->peer.conn))
		return false;
	status = lookup_and_reply(front, &waiter->peer, waiter->fingerprint, false);
	return status == DRC_IN_PROGRESS || status == DRC_IN_PROGRESS_SAME_CONN;
}

void
drc_poll_waiters(struct front *front)
{
	struct drc_waiter *waiter, *next;

	for (waiter = TAILQ_FIRST(&front->drc_waiters); waiter != NULL; waiter = next) {
		next = TAILQ_NEXT(waiter, entry);
		if (poll_waiter(front, waiter))
			continue;
		TAILQ_REMOVE(&front->drc_waiters, waiter, entry);
		front->drc_waiter_count--;
		rpc_peer_release(&waiter->peer);
		free(waiter);
	}
}
