#include "proxy/cluster/crowd.h"

#include <inttypes.h>
#include <stdio.h>

#include "proxy/cluster/words.h"

#define LIFE_MS 60000
#define LIFE_TEXT "60000"

#define NO_EXPIRY (-1)

static void
count_down(struct crowd *crowd)
{
	if (--crowd->pending == 0)
		crowd->counted(crowd);
}

static void
on_size(void *context, const redisReply *reply)
{
	struct crowd *crowd = context;

	if (reply != NULL && reply->type == REDIS_REPLY_INTEGER && reply->integer > 0)
		crowd->hosts = reply->integer < UINT16_MAX ? (unsigned)reply->integer : UINT16_MAX;
	count_down(crowd);
}

/* The engine's clock does the timing, so the hosts' need not agree. */
static void
on_time_left(void *context, const redisReply *reply)
{
	struct crowd *crowd = context;
	long long left = reply != NULL && reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;

	if (left == NO_EXPIRY)
		SEND_WORDS(crowd->client, NULL, NULL, crowd->key, "PEXPIRE", crowd->key, LIFE_TEXT);
	else if (left > 0 && left <= LIFE_MS)
		crowd->age = (LIFE_MS - left) * MILLISECOND;
	count_down(crowd);
}

bool
crowd_join(struct crowd *crowd, struct engine_client *client, const struct edition *edition,
	   uint64_t host, void (*counted)(struct crowd *crowd))
{
	char member[sizeof("ffffffffffffffff")], *key = crowd->key;

	*crowd = (struct crowd){ .client = client, .counted = counted };
	chunks_crowd_key(edition, key);
	snprintf(member, sizeof(member), "%016" PRIx64, host);
	if (!SEND_WORDS(client, NULL, NULL, key, "SADD", key, member))
		return false;
	crowd->pending += SEND_WORDS(client, on_size, crowd, key, "SCARD", key);
	crowd->pending += SEND_WORDS(client, on_time_left, crowd, key, "PTTL", key);
	return crowd->pending > 0;
}
