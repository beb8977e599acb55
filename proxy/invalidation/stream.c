#include "proxy/invalidation/stream.h"

#include <stdio.h>
#include <xxhash.h>

#include "proxy/base/clock.h"
#include "proxy/cluster/seal.h"
#include "proxy/cluster/words.h"

#define LENGTH "16384"
#define TURN_MS "10000"

/* No client waits for these, and an append that is given up has the fleet check everything. */
#define PATIENCE (2 * SECOND)

#define QUOTED(number) #number
#define NUMBER(macro) QUOTED(macro)

void
stream_init(struct stream *stream, struct cluster *cluster, struct event_base *base,
	    const char *name)
{
	stream->cluster = cluster;
	stream->client = cluster_client(cluster, base);
	snprintf(stream->name, sizeof(stream->name), "%s", name);

	/* They owe nothing to the secret, so that nodes with different ones notice each other. */
	snprintf(stream->key, sizeof(stream->key), "nfsplus:{%s}:news", name);
	snprintf(stream->turn_key, sizeof(stream->turn_key), "nfsplus:{%s}:turn", name);
}

/* Anew each time, as a reload may change the secret. */
static struct seal
seal_of(const struct stream *stream)
{
	struct seal seal;

	seal_derive(&seal, &stream->cluster->secret, stream->name, "news", NULL, 0);
	return seal;
}

static struct engine_command
with_patience(struct engine_command command)
{
	command.patience = PATIENCE;
	return command;
}

#define COMMAND(verb, key, ...) with_patience(WORDS_COMMAND(key, verb, key, __VA_ARGS__))

bool
stream_append(struct stream *stream, const struct bulletin *bulletin, struct position *position,
	      engine_callback *done, void *context)
{
	struct engine_command command =
		COMMAND("XADD", stream->key, "MAXLEN", "~", LENGTH, "*", "n");
	unsigned char sealed[BULLETIN_MAX_SIZE + SEAL_OVERHEAD];
	size_t size = bulletin->size + SEAL_OVERHEAD;
	struct seal seal = seal_of(stream);

	seal_close(&seal, stream->key, bulletin->bytes, bulletin->size, sealed);
	*position = (struct position){ .digest = XXH3_64bits(sealed, size) };
	command.words[command.count++] = (struct iovec){ sealed, size };
	return engine_send(stream->client, &command, done, context);
}

bool
stream_appended(const redisReply *reply, struct position *position)
{
	return reply != NULL && reply->type == REDIS_REPLY_STRING &&
	       position_parse_id(position, reply->str);
}

bool
stream_read(struct stream *stream, struct position from, engine_callback *done, void *context)
{
	char id[POSITION_ID_SIZE];
	struct engine_command command = COMMAND("XRANGE", stream->key, position_format_id(from, id),
						"+", "COUNT", NUMBER(STREAM_PAGE));

	return engine_send(stream->client, &command, done, context);
}

bool
stream_seek(struct stream *stream, struct position last, engine_callback *done, void *context)
{
	char id[POSITION_ID_SIZE];
	struct engine_command command = COMMAND(
		"XREVRANGE", stream->key,
		position_is_set(last) ? position_format_id(last, id) : "+", "-", "COUNT", "1");

	return engine_send(stream->client, &command, done, context);
}

static bool
is_pair(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_ARRAY && reply->elements == 2;
}

bool
stream_is_page(const redisReply *reply)
{
	struct position position;

	if (reply == NULL || reply->type != REDIS_REPLY_ARRAY)
		return false;
	for (size_t i = 0; i < reply->elements; i++)
		if (!is_pair(reply->element[i]) ||
		    !stream_appended(reply->element[i]->element[0], &position))
			return false;
	return true;
}

/* One with other fields than ours has no value, and so fails its seal. */
struct stream_entry
stream_entry(const redisReply *page, size_t index)
{
	const redisReply *id = page->element[index]->element[0];
	const redisReply *fields = page->element[index]->element[1];
	struct stream_entry entry = { .sealed = "" };

	position_parse_id(&entry.position, id->str);
	if (is_pair(fields) && fields->element[1]->type == REDIS_REPLY_STRING) {
		entry.sealed = fields->element[1]->str;
		entry.size = fields->element[1]->len;
	}
	entry.position.digest = XXH3_64bits(entry.sealed, entry.size);
	return entry;
}

enum fate
stream_fate(const redisReply *reply, struct position position)
{
	if (!stream_is_page(reply))
		return FATE_UNKNOWN;
	if (reply->elements == 0)
		return FATE_EXPIRED;
	return position_equal(stream_entry(reply, 0).position, position) ? FATE_PRESENT
									 : FATE_UNDONE;
}

struct bulletin_reader
stream_open(const struct stream *stream, const struct stream_entry *entry,
	    unsigned char room[BULLETIN_MAX_SIZE])
{
	struct seal seal = seal_of(stream);

	if (entry->size > BULLETIN_MAX_SIZE + SEAL_OVERHEAD ||
	    !seal_open(&seal, stream->key, entry->sealed, entry->size, room))
		return (struct bulletin_reader){ .failed = true };
	return bulletin_open(room, entry->size - SEAL_OVERHEAD);
}

bool
stream_take_turn(struct stream *stream, engine_callback *done, void *context)
{
	struct engine_command command = COMMAND("SET", stream->turn_key, "1", "NX", "PX", TURN_MS);

	return engine_send(stream->client, &command, done, context);
}

void
stream_explain(const redisReply *reply, char trouble[STREAM_TROUBLE_SIZE])
{
	if (reply == NULL)
		snprintf(trouble, STREAM_TROUBLE_SIZE, "the engine does not answer");
	else if (reply->type != REDIS_REPLY_ERROR)
		snprintf(trouble, STREAM_TROUBLE_SIZE, "the engine's answer makes no sense");
	else
		snprintf(trouble, STREAM_TROUBLE_SIZE, "the engine says: %s", reply->str);
}
