/*
 * The stream of one `cluster_name` in the engine: its commands, their replies and the seal. A call
 * that sends returns false if nothing was sent; else its callback follows. Main thread.
 */
#ifndef PROXY_INVALIDATION_INVAL_STREAM_H
#define PROXY_INVALIDATION_INVAL_STREAM_H

#include "proxy/cluster/cluster.h"
#include "proxy/invalidation/inval_event.h"
#include "proxy/invalidation/stream_pos.h"
#include "proxy/redis/redis_client.h"

#define INVAL_PAGE_ENTRIES 128
#define INVAL_KEY_SIZE (CONFIG_MAX_CLUSTER_NAME + 32)
#define INVAL_ERRMSG_SIZE 160

struct inval_stream {
	const struct cluster *cluster;
	struct redis_client *client;
	char name[CONFIG_MAX_CLUSTER_NAME + 1];
	char key[INVAL_KEY_SIZE], lock_key[INVAL_KEY_SIZE];
};

/* It lasts as long as its reply. */
struct inval_entry {
	struct stream_pos position;
	const char *ciphertext;
	size_t size;
};

/* What has become of an entry. */
enum inval_entry_status {
	INVAL_ENTRY_UNKNOWN, /* the engine has not said */
	INVAL_ENTRY_PRESENT,
	INVAL_ENTRY_EXPIRED,     /* gone with all before it: trimmed, evicted or flushed */
	INVAL_ENTRY_ROLLED_BACK, /* gone while earlier ones are there, as after a failover */
};

void inval_stream_init(struct inval_stream *stream, struct cluster *cluster,
		       struct event_base *base, const char *name);

/* Sets position->digest. inval_stream_parse_id() then takes the id from the reply, if it has one.
 */
bool inval_stream_append(struct inval_stream *stream, const struct inval_batch *batch,
			 struct stream_pos *position, redis_callback *done, void *context);
bool inval_stream_parse_id(const redisReply *reply, struct stream_pos *position);

/* Asks for up to INVAL_PAGE_ENTRIES entries, beginning with that one if it is there. */
bool inval_stream_read(struct inval_stream *stream, struct stream_pos from, redis_callback *done,
		       void *context);

/* Asks for the newest entry that is not after that one, or with no position the newest of all. */
bool inval_stream_seek(struct inval_stream *stream, struct stream_pos last, redis_callback *done,
		       void *context);

/* Whether the reply to one of those two is a list of entries. Only then may one be taken. */
bool inval_stream_is_page(const redisReply *reply);
struct inval_entry inval_stream_entry(const redisReply *page, size_t index);

/* From the reply to a seek of that position. */
enum inval_entry_status inval_stream_entry_status(const redisReply *reply,
						  struct stream_pos position);

/* The reader has failed if the seal does not hold. It points into `room`. */
struct inval_batch_reader inval_stream_decrypt(const struct inval_stream *stream,
					       const struct inval_entry *entry,
					       unsigned char plaintext[INVAL_BATCH_MAX_SIZE]);

/* Asks for the fleet's turn to have everything checked. The reply is nil if another node has it. */
bool inval_stream_lock_recheck(struct inval_stream *stream, redis_callback *done, void *context);

/* Says why a reply, or the lack of one, is of no use. */
void inval_stream_format_error(const redisReply *reply, char errmsg[INVAL_ERRMSG_SIZE]);

#endif
