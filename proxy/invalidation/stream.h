/*
 * The stream of one `cluster_name` in the engine: its commands, their replies and the seal. A call
 * that sends returns false if nothing was sent; else its callback follows. Main thread.
 */
#ifndef PROXY_INVALIDATION_STREAM_H
#define PROXY_INVALIDATION_STREAM_H

#include "proxy/cluster/cluster.h"
#include "proxy/cluster/engine.h"
#include "proxy/invalidation/news.h"
#include "proxy/invalidation/position.h"

#define STREAM_PAGE 128
#define STREAM_KEY_SIZE (CONFIG_MAX_CLUSTER_NAME + 32)
#define STREAM_TROUBLE_SIZE 160

struct stream {
	const struct cluster *cluster;
	struct engine_client *client;
	char name[CONFIG_MAX_CLUSTER_NAME + 1];
	char key[STREAM_KEY_SIZE], turn_key[STREAM_KEY_SIZE];
};

/* It lasts as long as its reply. */
struct stream_entry {
	struct position position;
	const char *sealed;
	size_t size;
};

/* What has become of an entry. */
enum fate {
	FATE_UNKNOWN, /* the engine has not said */
	FATE_PRESENT,
	FATE_EXPIRED, /* gone with all before it: trimmed, evicted or flushed */
	FATE_UNDONE,  /* gone while earlier ones are there, as after a failover */
};

void stream_init(struct stream *stream, struct cluster *cluster, struct event_base *base,
		 const char *name);

/* Sets position->digest. stream_appended() then takes the id from the reply, if it has one. */
bool stream_append(struct stream *stream, const struct bulletin *bulletin,
		   struct position *position, engine_callback *done, void *context);
bool stream_appended(const redisReply *reply, struct position *position);

/* Asks for up to STREAM_PAGE entries, beginning with that one if it is there. */
bool stream_read(struct stream *stream, struct position from, engine_callback *done, void *context);

/* Asks for the newest entry that is not after that one, or with no position the newest of all. */
bool stream_seek(struct stream *stream, struct position last, engine_callback *done, void *context);

/* Whether the reply to one of those two is a list of entries. Only then may one be taken. */
bool stream_is_page(const redisReply *reply);
struct stream_entry stream_entry(const redisReply *page, size_t index);

/* From the reply to a seek of that position. */
enum fate stream_fate(const redisReply *reply, struct position position);

/* The reader has failed if the seal does not hold. It points into `room`. */
struct bulletin_reader stream_open(const struct stream *stream, const struct stream_entry *entry,
				   unsigned char room[BULLETIN_MAX_SIZE]);

/* Asks for the fleet's turn to have everything checked. The reply is nil if another node has it. */
bool stream_take_turn(struct stream *stream, engine_callback *done, void *context);

/* Says why a reply, or the lack of one, is of no use. */
void stream_explain(const redisReply *reply, char trouble[STREAM_TROUBLE_SIZE]);

#endif
