#include "proxy/cluster/redis_evictor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/redis/redis_client.h"

/* These bound the outstanding eviction work, and the samples in flight. */
#define MAX_BYTES_TO_FREE (UINT64_C(256) << 20)
#define MAX_SAMPLES 8

/* After MAX_FAILURES samples in a row that free nothing, the evictor backs off exponentially. */
#define MAX_FAILURES 16
#define MIN_BACKOFF (250 * MILLISECOND)
#define MAX_BACKOFF (30 * SECOND)

/* Freed memory may take this long to show in redis_fullness(). */
#define INFO_LAG (3 * SECOND)

struct evictor_sample {
	struct redis_evictor *evictor;
	char key[CHUNK_KEY_SIZE];
};

static void start_samples(struct redis_evictor *evictor, int64_t now);

static void
finish_sample(struct evictor_sample *sample, uint64_t freed)
{
	struct redis_evictor *evictor = sample->evictor;
	int64_t now = clock_now();

	free(sample);
	evictor->samples--;
	if (freed > 0) {
		evictor->bytes_to_free -= MIN(freed, evictor->bytes_to_free);
		evictor->failures = 0;
		evictor->backoff = 0;
		evictor->freed_at = now;
	} else if (++evictor->failures == MAX_FAILURES) {
		evictor->bytes_to_free = evictor->failures = 0;
		evictor->backoff = MIN(MAX(2 * evictor->backoff, MIN_BACKOFF), MAX_BACKOFF);
		evictor->resume_at = now + evictor->backoff;
	}
	start_samples(evictor, now);
}

static void
on_strlen_reply(void *context, const redisReply *reply)
{
	bool found = reply != NULL && reply->type == REDIS_REPLY_INTEGER && reply->integer > 0;

	finish_sample(context, found ? (uint64_t)reply->integer : 0);
}

static void
on_idletime_reply(void *context, const redisReply *reply)
{
	struct evictor_sample *sample = context;
	struct redis_client *client = sample->evictor->client;

	if (reply != NULL && reply->type == REDIS_REPLY_INTEGER &&
	    reply->integer > sample->evictor->keep / SECOND &&
	    REDIS_SEND(client, on_strlen_reply, sample, sample->key, "STRLEN", sample->key))
		REDIS_SEND(client, NULL, NULL, sample->key, "DEL", sample->key);
	else
		finish_sample(sample, 0);
}

/* Redis may also hold the keys of other programs, which must never be deleted. */
static bool
is_data_key(const redisReply *reply)
{
	return reply != NULL && reply->type == REDIS_REPLY_STRING && reply->len < CHUNK_KEY_SIZE &&
	       strlen(reply->str) == reply->len &&
	       strncmp(reply->str, STORE_DATA_PREFIX, strlen(STORE_DATA_PREFIX)) == 0;
}

static void
on_randomkey_reply(void *context, const redisReply *reply)
{
	struct evictor_sample *sample = context;

	if (is_data_key(reply)) {
		snprintf(sample->key, sizeof(sample->key), "%s", reply->str);
		if (REDIS_SEND(sample->evictor->client, on_idletime_reply, sample, sample->key,
			       "OBJECT", "IDLETIME", sample->key))
			return;
	}
	finish_sample(sample, 0);
}

static void
start_samples(struct redis_evictor *evictor, int64_t now)
{
	while (evictor->samples < MAX_SAMPLES &&
	       (uint64_t)evictor->samples * CHUNK_SIZE < evictor->bytes_to_free &&
	       now >= evictor->resume_at) {
		struct evictor_sample *sample = NEW(struct evictor_sample);

		sample->evictor = evictor;
		if (!REDIS_SEND(evictor->client, on_randomkey_reply, sample, evictor->key,
				"RANDOMKEY")) {
			free(sample);
			return;
		}
		evictor->samples++;
	}
}

void
redis_evictor_request(struct redis_evictor *evictor, const char *key, uint32_t size, int64_t keep,
		      int64_t now)
{
	if (now < evictor->resume_at)
		return;
	evictor->bytes_to_free = MIN(evictor->bytes_to_free + size, MAX_BYTES_TO_FREE);
	evictor->keep = keep;
	snprintf(evictor->key, sizeof(evictor->key), "%s", key);
	start_samples(evictor, now);
}

bool
redis_evictor_is_making_room(const struct redis_evictor *evictor, int64_t now)
{
	return evictor->samples > 0 ||
	       (evictor->freed_at != 0 && now - evictor->freed_at < INFO_LAG);
}
