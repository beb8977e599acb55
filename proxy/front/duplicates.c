#include "proxy/front/duplicates.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "nfs/wire.h"
#include "proxy/base/memory.h"

#define SHARDS 16
#define BUCKETS 1024 /* of a shard */

/* Replies kept in a shard. A stream of writes must not push out calls that cannot be repeated. */
#define MAX_WRITES 512
#define MAX_OTHERS 1536

struct sent_call {
	LIST_ENTRY(sent_call) in_bucket;
	STAILQ_ENTRY(sent_call) by_age; /* once answered */
	uint64_t fingerprint;
	uint64_t connection; /* on which it came last */
	struct buffer *reply;
};

struct history {
	STAILQ_HEAD(, sent_call) calls;
	size_t count;
};

LIST_HEAD(bucket, sent_call);

struct shard {
	pthread_mutex_t lock;
	struct history writes, others;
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
		STAILQ_INIT(&shard->writes.calls);
		STAILQ_INIT(&shard->others.calls);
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
trim(struct history *history, size_t most)
{
	for (; history->count > most; history->count--) {
		struct sent_call *oldest = STAILQ_FIRST(&history->calls);

		STAILQ_REMOVE_HEAD(&history->calls, by_age);
		forget(oldest);
	}
}

void
duplicates_free(struct duplicates *duplicates)
{
	for (struct shard *shard = duplicates->shards; shard < duplicates->shards + SHARDS;
	     shard++) {
		trim(&shard->writes, 0);
		trim(&shard->others, 0);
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
		bool enter, struct buffer **reply)
{
	struct shard *shard = lock_shard(duplicates, fingerprint);
	struct sent_call *call = find(shard, fingerprint);
	enum sighted sighted = SIGHTED_NEVER;

	if (call != NULL && call->reply != NULL) {
		sighted = SIGHTED_ANSWERED;
		*reply = buffer_hold(call->reply);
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

void
duplicates_settle(struct duplicates *duplicates, uint64_t fingerprint, bool is_write,
		  const struct iovec *reply)
{
	struct shard *shard = lock_shard(duplicates, fingerprint);
	struct history *history = is_write ? &shard->writes : &shard->others;
	struct sent_call *call = find(shard, fingerprint);

	assert(call != NULL && call->reply == NULL);
	if (reply == NULL) {
		forget(call);
	} else {
		call->reply = must(buffer_copy(reply->iov_base, reply->iov_len));
		STAILQ_INSERT_TAIL(&history->calls, call, by_age);
		history->count++;
		trim(history, is_write ? MAX_WRITES : MAX_OTHERS);
	}
	pthread_mutex_unlock(&shard->lock);
}
