#include "tests/bench/hosts/tier_host.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/cluster/tier_replica.h"
#include "proxy/lib/memory.h"

/* These are as in tier_read.c. */
#define MIN_POLL_INTERVAL MILLISECOND
#define MAX_POLL_INTERVAL (32 * MILLISECOND)
#define CLAIM_TTL (3 * SECOND)

struct tier_host_part {
	struct tier_host *host;
	const struct tier_chunk *chunk;
	bool done;
};

struct tier_host {
	struct store_client *client;
	struct event *timer; /* runs on_timer() */
	struct tier_job *job;
	const json_t *files;
	size_t file_index;
	uint64_t offset; /* of the next block */

	struct tier_chunk chunks[MAX_CHUNKS_PER_READ];
	struct tier_host_part parts[MAX_CHUNKS_PER_READ];
	unsigned part_count, parts_left, pending_lookups;
	struct tier_replica replica;
	int64_t poll_interval;
};

static void
check(bool ok, const char *what)
{
	if (!ok)
		errx(EXIT_FAILURE, "%s has failed", what);
}

static void
finish_part(struct tier_host_part *part, uint64_t *total)
{
	part->done = true;
	part->host->parts_left--;
	*total += part->chunk->size;
}

static void
finish_lookup(struct tier_host *host)
{
	struct timeval delay;

	if (--host->pending_lookups > 0)
		return;
	host->poll_interval =
		MIN(MAX(2 * host->poll_interval, MIN_POLL_INTERVAL), MAX_POLL_INTERVAL);
	delay = clock_timeval(host->parts_left > 0 ? host->poll_interval : 0);
	evtimer_add(host->timer, &delay);
}

static void
on_stored(void *context, const struct store_reply *reply)
{
	struct tier_host_part *part = context;

	/* The next lookup finds that a node has refused the value. */
	check(reply->status != STORE_FAILED, "a store");
	if (reply->status == STORE_OK)
		finish_part(part, &part->host->job->fetched_bytes);
	finish_lookup(part->host);
}

static void
on_claimed(void *context, const struct store_reply *reply)
{
	static char zeros[CHUNK_SIZE], value[CHUNK_SIZE + AEAD_OVERHEAD];
	struct tier_host_part *part = context;
	const struct tier_chunk *chunk = part->chunk;
	struct store_command set = { STORE_SET, chunk->key, value, chunk->size + AEAD_OVERHEAD,
				     .ttl = STORE_MAX_TTL };

	check(reply->status != STORE_FAILED, "a claim");
	if (reply->status != STORE_OK) {
		finish_lookup(part->host);
		return;
	}
	aead_encrypt(&chunk->aead, chunk->key, zeros, chunk->size, value);
	check(store_send(part->host->client, &set, on_stored, part), "a store");
}

static void
on_looked_up(void *context, const struct store_reply *reply)
{
	static char data[CHUNK_SIZE];
	struct tier_host_part *part = context;
	struct store_client *client = part->host->client;
	const struct tier_chunk *chunk = part->chunk;
	struct store_command claim = { STORE_ADD, chunk->key, CLAIM_VALUE, strlen(CLAIM_VALUE),
				       .ttl = CLAIM_TTL };

	check(reply->status == STORE_OK || reply->status == STORE_MISSING, "a lookup");
	if (reply->status == STORE_MISSING && !store_room(client, chunk->key).busy) {
		check(store_send(client, &claim, on_claimed, part), "a claim");
		return;
	}
	if (reply->status == STORE_OK && reply->size != claim.size) {
		check(reply->size == chunk->size + AEAD_OVERHEAD &&
			      aead_decrypt(&chunk->aead, chunk->key, reply->value, reply->size,
					   data),
		      "the authentication of a value");
		finish_part(part, &part->host->job->hit_bytes);
	}
	finish_lookup(part->host);
}

static void
look_up_parts(struct tier_host *host)
{
	for (unsigned i = 0; i < host->part_count; i++) {
		struct tier_host_part *part = &host->parts[i];

		if (part->done)
			continue;
		check(tier_replica_get(host->client, part->chunk, host->replica, on_looked_up,
				       part),
		      "a lookup");
		host->pending_lookups++;
	}
}

static void
on_demand_counted(void *context, const struct store_reply *reply)
{
	struct tier_host *host = context;

	check(reply->status != STORE_FAILED, "a count of the demand");
	host->replica = tier_replica_choose(reply, store_max_replicas(host->client));
	look_up_parts(host);
}

static void
start_block(struct tier_host *host)
{
	static const struct cluster_secret secret;
	const struct tier_job *job = host->job;
	json_int_t id = json_integer_value(json_array_get(host->files, host->file_index));
	fattr3 attributes = { .fileid = (uint64_t)id, .size = job->file_size };
	struct tier_file file = { &secret, "bench", { { sizeof(id), (char *)&id } }, &attributes };
	uint32_t size = (uint32_t)MIN(BLOCK_SIZE, job->file_size - host->offset);

	host->part_count = tier_chunk_split(&file, host->offset, size, host->chunks);
	host->parts_left = host->part_count;
	for (unsigned i = 0; i < host->part_count; i++)
		host->parts[i] = (struct tier_host_part){ .host = host, .chunk = &host->chunks[i] };
	host->replica = (struct tier_replica){ 0 };
	host->poll_interval = 0;
	if ((host->offset += size) == job->file_size) {
		host->offset = 0;
		host->file_index++;
	}
	if (job->replicas && job->file_size > CHUNK_SIZE)
		check(tier_replica_add_demand(host->client, host->chunks, size, on_demand_counted,
					      host),
		      "a count of the demand");
	else
		look_up_parts(host);
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct tier_host *host = argument;

	(void)fd, (void)what;
	if (host->parts_left > 0)
		look_up_parts(host);
	else if (host->file_index < json_array_size(host->files))
		start_block(host);
	else if (--host->job->busy_hosts == 0)
		host->job->done(host->job);
}

struct tier_host *
tier_host_new(struct event_base *base, struct store_client *client)
{
	struct tier_host *host = NEW(struct tier_host);

	host->client = client;
	host->timer = must(evtimer_new(base, on_timer, host));
	return host;
}

void
tier_host_read(struct tier_host *host, struct tier_job *job, const json_t *files)
{
	host->job = job;
	host->files = files;
	host->file_index = 0;
	job->busy_hosts++;
	event_active(host->timer, EV_TIMEOUT, 0);
}
