#include "proxy/cluster/room.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/cluster/words.h"

#define MAX_WANTED (UINT64_C(256) << 20)
#define MAX_PROBES 8

/* After so many samples in a row that are in use, it rests for longer each time. */
#define MAX_FAILURES 16
#define FIRST_PAUSE (250 * MILLISECOND)
#define MAX_PAUSE (30 * SECOND)

/* For what was freed to show in the engine's figures. */
#define SETTLING (3 * SECOND)

struct probe {
	struct reaper *reaper;
	char key[CHUNK_KEY_SIZE];
};

enum lodging
room_lodging(double fullness)
{
	if (fullness < ROOM_TO_STAY)
		return LODGING_STAYING;
	return fullness < ROOM_TO_PASS ? LODGING_PASSING : LODGING_NONE;
}

/* Even what stays ends after a week, or a roomy tier would keep old versions for ever. */
const char *
room_life(enum lodging lodging)
{
	return lodging == LODGING_STAYING ? "604800000" : "10000";
}

static void start_probes(struct reaper *reaper, int64_t now);

static void
end_probe(struct probe *probe, uint64_t freed)
{
	struct reaper *reaper = probe->reaper;
	int64_t now = clock_now();

	free(probe);
	reaper->probes--;
	if (freed > 0) {
		reaper->wanted -= MIN(freed, reaper->wanted);
		reaper->failures = 0;
		reaper->pause = 0;
		reaper->freed_at = now;
	} else if (++reaper->failures == MAX_FAILURES) {
		reaper->wanted = reaper->failures = 0;
		reaper->pause = MIN(MAX(2 * reaper->pause, FIRST_PAUSE), MAX_PAUSE);
		reaper->due_at = now + reaper->pause;
	}
	start_probes(reaper, now);
}

static void
on_measured(void *context, const redisReply *reply)
{
	bool found = reply != NULL && reply->type == REDIS_REPLY_INTEGER && reply->integer > 0;

	end_probe(context, found ? (uint64_t)reply->integer : 0);
}

static void
on_idle_time(void *context, const redisReply *reply)
{
	struct probe *probe = context;
	struct engine_client *client = probe->reaper->client;

	if (reply != NULL && reply->type == REDIS_REPLY_INTEGER &&
	    reply->integer > probe->reaper->keep / SECOND &&
	    SEND_WORDS(client, on_measured, probe, probe->key, "STRLEN", probe->key))
		SEND_WORDS(client, NULL, NULL, probe->key, "DEL", probe->key);
	else
		end_probe(probe, 0);
}

/* The engine may hold other programs' keys. */
static bool
is_data_key(const redisReply *reply)
{
	return reply != NULL && reply->type == REDIS_REPLY_STRING && reply->len < CHUNK_KEY_SIZE &&
	       strlen(reply->str) == reply->len &&
	       strncmp(reply->str, CHUNK_KEY_PREFIX, strlen(CHUNK_KEY_PREFIX)) == 0;
}

static void
on_sample(void *context, const redisReply *reply)
{
	struct probe *probe = context;

	if (is_data_key(reply)) {
		snprintf(probe->key, sizeof(probe->key), "%s", reply->str);
		if (SEND_WORDS(probe->reaper->client, on_idle_time, probe, probe->key, "OBJECT",
			       "IDLETIME", probe->key))
			return;
	}
	end_probe(probe, 0);
}

static void
start_probes(struct reaper *reaper, int64_t now)
{
	while (reaper->probes < MAX_PROBES &&
	       (uint64_t)reaper->probes * CHUNK_SIZE < reaper->wanted && now >= reaper->due_at) {
		struct probe *probe = NEW(struct probe);

		probe->reaper = reaper;
		if (!SEND_WORDS(reaper->client, on_sample, probe, reaper->key, "RANDOMKEY")) {
			free(probe);
			return;
		}
		reaper->probes++;
	}
}

void
reaper_want(struct reaper *reaper, const char *key, uint32_t size, int64_t keep, int64_t now)
{
	if (now < reaper->due_at)
		return;
	reaper->wanted = MIN(reaper->wanted + size, MAX_WANTED);
	reaper->keep = keep;
	snprintf(reaper->key, sizeof(reaper->key), "%s", key);
	start_probes(reaper, now);
}

bool
reaper_is_hopeful(const struct reaper *reaper, int64_t now)
{
	return reaper->probes > 0 || (reaper->freed_at != 0 && now - reaper->freed_at < SETTLING);
}
