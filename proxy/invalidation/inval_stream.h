/*
 * The Redis stream of one `cluster_name`: its commands, their replies, and the encryption of its
 * entries. A function that sends a command returns false if nothing was sent. Otherwise its
 * callback is called later. Only the main thread may call these functions.
 */
#ifndef PROXY_INVALIDATION_INVAL_STREAM_H
#define PROXY_INVALIDATION_INVAL_STREAM_H

#include "proxy/cluster/aead.h"
#include "proxy/cluster/cluster.h"
#include "proxy/invalidation/inval_event.h"
#include "proxy/invalidation/stream_pos.h"
#include "proxy/lib/errmsg.h"
#include "proxy/redis/redis_client.h"

#define INVAL_PAGE_ENTRIES 128
#define INVAL_KEY_SIZE (CONFIG_MAX_CLUSTER_NAME + 32)

struct inval_stream {
	const struct cluster *cluster;
	struct redis_client *client;
	char name[CONFIG_MAX_CLUSTER_NAME + 1];
	char key[INVAL_KEY_SIZE], lock_key[INVAL_KEY_SIZE];
};

/* One entry of the stream. `ciphertext` points into the reply that it came from. */
struct inval_entry {
	struct stream_pos position;
	const char *ciphertext;
	size_t size;
};

/* What has become of an entry that was seen earlier. */
enum inval_entry_status {
	INVAL_ENTRY_UNKNOWN, /* Redis gave no usable reply */
	INVAL_ENTRY_PRESENT,
	INVAL_ENTRY_EXPIRED,     /* gone with all earlier ones: trimmed, evicted or flushed */
	INVAL_ENTRY_ROLLED_BACK, /* gone while earlier ones remain, as after a failover */
};

void inval_stream_init(struct inval_stream *stream, struct cluster *cluster,
		       struct event_base *base, const char *name);

/*
 * Encrypts and appends `batch`, and sets position->digest. The callback completes `position` by
 * passing the reply to inval_stream_parse_id(), which returns false if the append failed.
 */
bool inval_stream_append(struct inval_stream *stream, const struct inval_batch *batch,
			 struct stream_pos *position, redis_callback *done, void *context);
bool inval_stream_parse_id(const redisReply *reply, struct stream_pos *position);

/* Requests a page of up to INVAL_PAGE_ENTRIES entries, starting with `from` if it still exists. */
bool inval_stream_read(struct inval_stream *stream, struct stream_pos from, redis_callback *done,
		       void *context);

/* Works like inval_stream_read(), but towards the older entries. */
bool inval_stream_read_back(struct inval_stream *stream, struct stream_pos from,
			    redis_callback *done, void *context);

/*
 * Requests a page with the newest entry at or before `last`, or with the newest entry of all if
 * `last` is unset.
 */
bool inval_stream_seek(struct inval_stream *stream, struct stream_pos last, redis_callback *done,
		       void *context);

/* Returns whether `reply` is a well-formed page. inval_stream_entry() may be used only on one. */
bool inval_stream_is_page(const redisReply *reply);
struct inval_entry inval_stream_entry(const redisReply *page, size_t index);

/* Interprets the reply to a read or a seek that started at `position`. */
enum inval_entry_status inval_stream_entry_status(const redisReply *reply,
						  struct stream_pos position);

/* The key must not be kept beyond the current event, because a reload may change the secret. */
struct aead_key inval_stream_key(const struct inval_stream *stream);

/* Returns a reader that points into `plaintext`. Its `failed` is set if authentication fails. */
struct inval_batch_reader inval_stream_decrypt(const struct inval_stream *stream,
					       const struct aead_key *key,
					       const struct inval_entry *entry,
					       unsigned char plaintext[INVAL_BATCH_MAX_SIZE]);

/*
 * Tries to take the lock that lets one host publish INVAL_ALL. The reply is nil if another host
 * holds it. The lock is never released, but expires.
 */
bool inval_stream_lock_recheck(struct inval_stream *stream, redis_callback *done, void *context);

/* Describes an unusable reply, or a NULL one, in `errmsg`. */
void inval_stream_format_error(const redisReply *reply, struct errmsg *errmsg);

#endif
