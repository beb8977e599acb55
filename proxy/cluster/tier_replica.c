#include "proxy/cluster/tier_replica.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/cluster/tier_retention.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"

/* The low DEMAND_BITS of the counter are the bytes, and the higher ones the generation. */
#define DEMAND_BITS 40
#define GENERATION_MASK 0x7fffffU

/*
 * A replica lasts longer than the counter that leads hosts to it. A claim must last while its host
 * asks each parent in turn, up to the owner.
 */
#define DEMAND_TTL SECOND
#define REPLICA_TTL (2 * SECOND)
#define REPLICA_CLAIM_TTL SECOND

/* Each replica fills this many others. */
#define FAN_OUT 8

struct replica_lookup {
	struct store_client *client;
	const struct tier_chunk *chunk;
	struct tier_replica replica;
	char key[STORE_KEY_SIZE];
	bool claimed;
	store_callback *done;
	void *context;
};

void
tier_replica_demand_key(const struct tier_chunk *chunk, char key[STORE_KEY_SIZE])
{
	snprintf(key, STORE_KEY_SIZE, "nfsplus:demand:{%s}", chunk->aead.name);
}

bool
tier_replica_add_demand(struct store_client *client, const struct tier_chunk *chunk, uint32_t size,
			store_callback *done, void *context)
{
	char key[STORE_KEY_SIZE];
	struct store_command command = {
		STORE_INCREMENT, key, .size = size, .ttl = DEMAND_TTL,
		.initial = (random_u64() & GENERATION_MASK) << DEMAND_BITS | size
	};

	tier_replica_demand_key(chunk, key);
	return store_send(client, &command, done, context);
}

struct tier_replica
tier_replica_choose(const struct store_reply *demand, unsigned max_replicas)
{
	uint64_t bytes = demand->count & ((UINT64_C(1) << DEMAND_BITS) - 1);

	if (demand->status != STORE_OK || bytes == 0 || max_replicas == 0)
		return (struct tier_replica){ 0 };
	return (struct tier_replica){ (uint32_t)(demand->count >> DEMAND_BITS),
				      (unsigned)((bytes - 1) / REPLICA_DEMAND % max_replicas) };
}

static void
finish_lookup(struct replica_lookup *lookup, const struct store_reply *reply)
{
	lookup->done(lookup->context, reply);
	free(lookup);
}

/* The value is copied as it is, because readers decrypt it with the chunk's own key. */
static void
on_parent_reply(void *context, const struct store_reply *reply)
{
	struct replica_lookup *lookup = context;
	struct store_command set = { STORE_SET, lookup->key, reply->value, reply->size,
				     .ttl = REPLICA_TTL };
	struct store_command release = { .op = STORE_DELETE, .key = lookup->key };
	bool is_data =
		reply->status == STORE_OK && reply->size == lookup->chunk->size + AEAD_OVERHEAD;

	if (lookup->claimed && !(is_data && store_send(lookup->client, &set, NULL, NULL)))
		store_send(lookup->client, &release, NULL, NULL);
	finish_lookup(lookup, reply);
}

static void
ask_parent(struct replica_lookup *lookup)
{
	struct tier_replica parent = { lookup->replica.generation,
				       (lookup->replica.number - 1) / FAN_OUT };

	if (!tier_replica_get(lookup->client, lookup->chunk, parent, on_parent_reply, lookup))
		on_parent_reply(lookup, &(struct store_reply){ .status = STORE_FAILED });
}

static void
on_claim_reply(void *context, const struct store_reply *reply)
{
	struct replica_lookup *lookup = context;

	lookup->claimed = reply->status == STORE_OK;
	if (reply->status == STORE_EXISTS)
		finish_lookup(lookup, &(struct store_reply){ STORE_OK, CLAIM_VALUE,
							     .size = strlen(CLAIM_VALUE) });
	else
		ask_parent(lookup);
}

static void
on_replica_reply(void *context, const struct store_reply *reply)
{
	struct replica_lookup *lookup = context;
	struct store_command claim = { STORE_ADD, lookup->key, CLAIM_VALUE, strlen(CLAIM_VALUE),
				       .ttl = REPLICA_CLAIM_TTL };

	if (reply->status == STORE_OK) {
		finish_lookup(lookup, reply);
		return;
	}
	if (reply->status != STORE_MISSING ||
	    !tier_retention_allows_replica(store_room(lookup->client, lookup->key)) ||
	    !store_send(lookup->client, &claim, on_claim_reply, lookup))
		ask_parent(lookup);
}

bool
tier_replica_get(struct store_client *client, const struct tier_chunk *chunk,
		 struct tier_replica replica, store_callback *done, void *context)
{
	struct store_command get = { .op = STORE_GET, .key = chunk->key };
	struct replica_lookup *lookup;

	for (; replica.number > 0; replica.number = (replica.number - 1) / FAN_OUT) {
		lookup = NEW(struct replica_lookup);
		*lookup = (struct replica_lookup){ client, chunk, replica, .done = done,
						   .context = context };
		snprintf(lookup->key, sizeof(lookup->key), "nfsplus:replica:{%s.%x.%u}:%u",
			 chunk->aead.name, replica.generation, replica.number,
			 (unsigned)(chunk->offset % BLOCK_SIZE / CHUNK_SIZE));
		if (store_send(client,
			       &(struct store_command){ .op = STORE_GET, .key = lookup->key },
			       on_replica_reply, lookup))
			return true;
		free(lookup);
	}
	return store_send(client, &get, done, context);
}
