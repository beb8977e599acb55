#include "proxy/invalidation/inval_stream.h"

#include <stdio.h>
#include <xxhash.h>

#include "proxy/lib/clock.h"

/*
 * Redis trims the stream to about this many entries. A host that falls further behind has to do a
 * full recheck.
 */
#define MAX_ENTRIES "16384"

/* A full recheck loads the NAS from every host, so at most one is published in this time. */
#define RECHECK_LOCK_TTL_MS "10000"

/* No client waits for these commands, and an append that times out costs a full recheck. */
#define EXTRA_TIMEOUT (2 * SECOND)

#define STRINGIFY_TOKEN(number) #number
#define STRINGIFY_VALUE(macro) STRINGIFY_TOKEN(macro)

void
inval_stream_init(struct inval_stream *stream, struct cluster *cluster, struct event_base *base,
		  const char *name)
{
	stream->cluster = cluster;
	stream->client = cluster_client(cluster, base);
	snprintf(stream->name, sizeof(stream->name), "%s", name);

	/*
	 * These keys are not derived from the secret, so that hosts with different secrets read the
	 * same stream and can warn of the mismatch.
	 */
	snprintf(stream->key, sizeof(stream->key), "nfsplus:{%s}:news", name);
	snprintf(stream->lock_key, sizeof(stream->lock_key), "nfsplus:{%s}:turn", name);
}

struct aead_key
inval_stream_key(const struct inval_stream *stream)
{
	struct aead_key aead;

	aead_derive_key(&aead, &stream->cluster->secret, stream->name, "news", NULL, 0);
	return aead;
}

static struct redis_command
with_extra_timeout(struct redis_command command)
{
	command.extra_timeout = EXTRA_TIMEOUT;
	return command;
}

#define COMMAND(verb, key, ...) with_extra_timeout(REDIS_COMMAND(key, verb, key, __VA_ARGS__))

bool
inval_stream_append(struct inval_stream *stream, const struct inval_batch *batch,
		    struct stream_pos *position, redis_callback *done, void *context)
{
	struct redis_command command =
		COMMAND("XADD", stream->key, "MAXLEN", "~", MAX_ENTRIES, "*", "n");
	unsigned char ciphertext[INVAL_BATCH_MAX_SIZE + AEAD_OVERHEAD];
	size_t size = batch->size + AEAD_OVERHEAD;
	struct aead_key aead = inval_stream_key(stream);

	aead_encrypt(&aead, stream->key, batch->bytes, batch->size, ciphertext);
	*position = (struct stream_pos){ .digest = XXH3_64bits(ciphertext, size) };
	command.args[command.arg_count++] = (struct iovec){ ciphertext, size };
	return redis_send(stream->client, &command, done, context);
}

bool
inval_stream_parse_id(const redisReply *reply, struct stream_pos *position)
{
	return reply != NULL && reply->type == REDIS_REPLY_STRING &&
	       stream_pos_parse_id(position, reply->str);
}

static bool
read_page(struct inval_stream *stream, const char *name, struct stream_pos from, const char *to,
	  redis_callback *done, void *context)
{
	char id[STREAM_ID_SIZE];
	struct redis_command command = COMMAND(name, stream->key, stream_pos_format_id(from, id),
					       to, "COUNT", STRINGIFY_VALUE(INVAL_PAGE_ENTRIES));

	return redis_send(stream->client, &command, done, context);
}

bool
inval_stream_read(struct inval_stream *stream, struct stream_pos from, redis_callback *done,
		  void *context)
{
	return read_page(stream, "XRANGE", from, "+", done, context);
}

bool
inval_stream_read_back(struct inval_stream *stream, struct stream_pos from, redis_callback *done,
		       void *context)
{
	return read_page(stream, "XREVRANGE", from, "-", done, context);
}

bool
inval_stream_seek(struct inval_stream *stream, struct stream_pos last, redis_callback *done,
		  void *context)
{
	char id[STREAM_ID_SIZE];
	struct redis_command command = COMMAND(
		"XREVRANGE", stream->key,
		stream_pos_is_set(last) ? stream_pos_format_id(last, id) : "+", "-", "COUNT", "1");

	return redis_send(stream->client, &command, done, context);
}

static bool
is_pair(const redisReply *reply)
{
	return reply->type == REDIS_REPLY_ARRAY && reply->elements == 2;
}

bool
inval_stream_is_page(const redisReply *reply)
{
	struct stream_pos position;

	if (reply == NULL || reply->type != REDIS_REPLY_ARRAY)
		return false;
	for (size_t i = 0; i < reply->elements; i++)
		if (!is_pair(reply->element[i]) ||
		    !inval_stream_parse_id(reply->element[i]->element[0], &position))
			return false;
	return true;
}

/* An entry whose fields are not ours gets an empty ciphertext, and so fails authentication. */
struct inval_entry
inval_stream_entry(const redisReply *page, size_t index)
{
	const redisReply *id = page->element[index]->element[0];
	const redisReply *fields = page->element[index]->element[1];
	struct inval_entry entry = { .ciphertext = "" };

	stream_pos_parse_id(&entry.position, id->str);
	if (is_pair(fields) && fields->element[1]->type == REDIS_REPLY_STRING) {
		entry.ciphertext = fields->element[1]->str;
		entry.size = fields->element[1]->len;
	}
	entry.position.digest = XXH3_64bits(entry.ciphertext, entry.size);
	return entry;
}

enum inval_entry_status
inval_stream_entry_status(const redisReply *reply, struct stream_pos position)
{
	if (!inval_stream_is_page(reply))
		return INVAL_ENTRY_UNKNOWN;
	if (reply->elements == 0)
		return INVAL_ENTRY_EXPIRED;
	return stream_pos_equal(inval_stream_entry(reply, 0).position, position)
		       ? INVAL_ENTRY_PRESENT
		       : INVAL_ENTRY_ROLLED_BACK;
}

struct inval_batch_reader
inval_stream_decrypt(const struct inval_stream *stream, const struct aead_key *key,
		     const struct inval_entry *entry, unsigned char plaintext[INVAL_BATCH_MAX_SIZE])
{
	if (entry->size > INVAL_BATCH_MAX_SIZE + AEAD_OVERHEAD ||
	    !aead_decrypt(key, stream->key, entry->ciphertext, entry->size, plaintext))
		return (struct inval_batch_reader){ .failed = true };
	return inval_batch_open(plaintext, entry->size - AEAD_OVERHEAD);
}

bool
inval_stream_lock_recheck(struct inval_stream *stream, redis_callback *done, void *context)
{
	struct redis_command command =
		COMMAND("SET", stream->lock_key, "1", "NX", "PX", RECHECK_LOCK_TTL_MS);

	return redis_send(stream->client, &command, done, context);
}

void
inval_stream_format_error(const redisReply *reply, struct errmsg *errmsg)
{
	if (reply == NULL)
		errmsg_set(errmsg, "Redis does not answer");
	else if (reply->type != REDIS_REPLY_ERROR)
		errmsg_set(errmsg, "Redis sent an unexpected reply");
	else
		errmsg_set(errmsg, "Redis says: %s", reply->str);
}
