#include "proxy/cluster/reader_count.h"

#include <inttypes.h>
#include <stdio.h>

#define TTL_MS 60000
#define TTL_MS_TEXT "60000"

#define NO_EXPIRY (-1)

static void
finish_command(struct reader_count *readers)
{
	if (--readers->pending == 0)
		readers->done(readers);
}

static void
on_scard_reply(void *context, const redisReply *reply)
{
	struct reader_count *readers = context;

	if (reply != NULL && reply->type == REDIS_REPLY_INTEGER && reply->integer > 0)
		readers->hosts =
			reply->integer < UINT16_MAX ? (unsigned)reply->integer : UINT16_MAX;
	finish_command(readers);
}

/*
 * The age is derived from the key's TTL, so the hosts' clocks need not agree. The first reader
 * finds that the set has no TTL yet, and sets it.
 */
static void
on_pttl_reply(void *context, const redisReply *reply)
{
	struct reader_count *readers = context;
	long long left = reply != NULL && reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;

	if (left == NO_EXPIRY)
		REDIS_SEND(readers->client, NULL, NULL, readers->key, "PEXPIRE", readers->key,
			   TTL_MS_TEXT);
	else if (left > 0 && left <= TTL_MS)
		readers->age = (TTL_MS - left) * MILLISECOND;
	finish_command(readers);
}

bool
reader_count_start(struct reader_count *readers, struct redis_client *client,
		   const struct tier_file *file, uint64_t run_id,
		   void (*done)(struct reader_count *readers))
{
	char member[sizeof("ffffffffffffffff")], *key = readers->key;

	*readers = (struct reader_count){ .client = client, .done = done };
	tier_chunk_readers_key(file, key);
	snprintf(member, sizeof(member), "%016" PRIx64, run_id);
	if (!REDIS_SEND(client, NULL, NULL, key, "SADD", key, member))
		return false;
	readers->pending += REDIS_SEND(client, on_scard_reply, readers, key, "SCARD", key);
	readers->pending += REDIS_SEND(client, on_pttl_reply, readers, key, "PTTL", key);
	return readers->pending > 0;
}
