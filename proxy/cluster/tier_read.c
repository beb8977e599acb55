#include "proxy/cluster/tier_read.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/version.h"
#include "proxy/cluster/tier_replica.h"
#include "proxy/cluster/tier_retention.h"
#include "proxy/core/short_read.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

/*
 * A claim expires, so that a host that dies does not hold the others up. A live host renews
 * its claims until the data is stored, and may be CLAIM_RENEW_MARGIN late in doing so.
 */
#define CLAIM_RENEW_INTERVAL (200 * MILLISECOND)
#define CLAIM_RENEW_MARGIN (150 * MILLISECOND)

/* A claim is renewed for at most this long, and a READ waits at most this long for another host. */
#define WAIT_TIMEOUT (3 * SECOND)

/* A chunk that another host has claimed is looked up again with exponential backoff. */
#define MIN_POLL_INTERVAL MILLISECOND
#define MAX_POLL_INTERVAL (32 * MILLISECOND)

/* A warm-up retries this often while its node is making room or is busy, but not for ever. */
#define EVICTION_POLL_INTERVAL (200 * MILLISECOND)
#define BUSY_POLL_INTERVAL (20 * MILLISECOND)
#define MAX_ROOM_WAIT MINUTE

/*
 * If this many hosts are reading a version that has not settled yet, such as a new checkpoint, they
 * wait for it to settle. Otherwise each of them would fetch it from the NAS.
 */
#define MIN_HOSTS_TO_WAIT 3

/* The readers of a smaller file are not worth counting. A count starts anew after READERS_TTL. */
#define MIN_SIZE_TO_COUNT_READERS (UINT64_C(8) << 20)
#define READERS_TTL MINUTE

enum tier_part_state {
	PART_UNKNOWN, /* has to be looked up */
	PART_MISSING,
	PART_INVALID, /* failed authentication, or its claim timed out */
	PART_CLAIMED_ELSEWHERE,
	PART_TO_FETCH,
	PART_FETCHING,
	PART_DONE,
};

/* The progress of one chunk of a READ. */
struct tier_part {
	struct tier_read *read;
	const struct tier_chunk *chunk;
	enum tier_part_state state;
	enum tier_retention retention; /* applies once the part is fetched */
	bool claimed;
	struct tier_part *fill_end; /* in the first part of a fill, the part after its last */
};

struct tier_read {
	LIST_ENTRY(tier_read) entry;
	struct tier_stage *stage;
	struct request *request;
	struct cache_load *load; /* for a warm-up; otherwise NULL */
	fattr3 attributes;
	bool settled;       /* no later change can get the same times */
	int64_t settle_age; /* the age at which the version settles */
	unsigned write_seq; /* tier_write_seq() when the READ began */

	struct tier_chunk chunks[MAX_CHUNKS_PER_READ];
	struct tier_part parts[MAX_CHUNKS_PER_READ];
	unsigned part_count;
	uint32_t size;         /* bytes asked for, clipped to the file */
	struct buffer *buffer; /* holds all chunks; allocated when the first arrives */

	struct tier_window_waiter waiter;
	uint64_t readers;    /* hosts that have started to read this version; 0 if unknown */
	int64_t readers_age; /* since the first of them started */
	struct tier_replica replica; /* to read from */
	bool demand_counted, readers_counted, waited_for_claim;
	bool not_kept; /* some part was fetched, and the tier will not keep it for long */
	bool fetched;  /* some part came from the NAS, so the READ is a miss */
	unsigned pending_commands, pending_fills; /* in flight */
	struct event *timer;                      /* runs on_timer() */
	int64_t started_at;                       /* WAIT_TIMEOUT counts from here */
	int64_t created_at;                       /* MAX_ROOM_WAIT counts from here */
	int64_t resume_at;                        /* the time of the next lookup */
	int64_t renewed_at;                       /* when the claims were last renewed */
	int64_t poll_interval;

	/*
	 * fail_read() sets `failed` and `result`. `got_jukebox` means that a fill got JUKEBOX, and
	 * that the request already has this reply.
	 */
	bool failed, got_jukebox;
	struct load_result result;
};

static struct tier_file
file_of(const struct tier_read *read)
{
	return tier_describe_file(read->stage, read->request->call.args.handle, &read->attributes);
}

static bool
is_warm_up(const struct tier_read *read)
{
	return read->load != NULL;
}

static unsigned
count_parts(const struct tier_read *read, enum tier_part_state state)
{
	unsigned count = 0;

	for (unsigned i = 0; i < read->part_count; i++)
		count += read->parts[i].state == state;
	return count;
}

/* Returns the size of all chunks that the READ touches. */
static uint32_t
chunks_size(const struct tier_read *read)
{
	const struct tier_chunk *last = &read->chunks[read->part_count - 1];

	return (uint32_t)(last->offset + last->size - read->chunks[0].offset);
}

/* Returns where the bytes of `part` belong in the READ's buffer. */
static char *
part_data(const struct tier_part *part)
{
	struct tier_read *read = part->read;

	if (read->buffer == NULL)
		read->buffer = must(buffer_new(chunks_size(read)));
	return read->buffer->data + (part->chunk->offset - read->chunks[0].offset);
}

/* Frees `read` and returns its request, which the caller must complete or submit. */
static struct request *
free_read(struct tier_read *read)
{
	struct request *request = read->request;

	assert(read->pending_commands == 0 && read->pending_fills == 0);
	LIST_REMOVE(read, entry);
	tier_window_cancel_wait(&read->stage->window, &read->waiter);
	event_free(read->timer);
	buffer_release(read->buffer);
	free(read);
	return request;
}

static void
reply_with_data(struct tier_read *read)
{
	struct request *request = read->request;
	struct tier *tier = read->stage->tier;
	uint64_t offset = request->call.args.read.offset;

	reply_set_read(&request->reply, &read->attributes, buffer_hold(read->buffer),
		       read->buffer->data + (offset - read->chunks[0].offset), read->size,
		       offset + read->size == read->attributes.size);
	request->kept_in_tier = read->stage->client->on_disk && !read->not_kept;
	if (read->fetched) {
		tier->misses++;
		request->fetched_indirectly = true;
	} else {
		tier->hits++;
		tier->hit_bytes += read->size;
		request->trace.source = SOURCE_CLUSTER;
	}
	request_complete(free_read(read), OUTCOME_REPLIED);
}

static void
finish_warm_up(struct tier_read *read, struct load_result result)
{
	struct cache_load *load = read->load;

	free_read(read);
	cache_load_complete(load, result);
}

static void
on_bypass_reply(struct request *request, void *context)
{
	struct tier_stage *stage = context;

	if (request_succeeded(request))
		stage->nas_omits_attributes =
			reply_attributes(&request->reply, request->call.proc) == NULL;
	request_complete(request, request->outcome);
}

static void
finish_read(struct tier_read *read)
{
	struct tier_stage *stage = read->stage;

	if (read->got_jukebox) {
		request_complete(free_read(read), OUTCOME_REPLIED);
	} else if (is_warm_up(read)) {
		finish_warm_up(read, read->result);
	} else if (read->failed) {
		stage->tier->misses++;
		request_submit(free_read(read), stage->stage.next, on_bypass_reply, stage);
	} else {
		reply_with_data(read);
	}
}

/*
 * Stops using the tier for this READ. A client's READ then goes to the NAS unchanged, and a warm-up
 * ends with `status`.
 */
static void
fail_read(struct tier_read *read, enum load_status status)
{
	if (!read->failed)
		read->result.status = status;
	read->failed = true;
	tier_window_cancel_wait(&read->stage->window, &read->waiter);
}

/*
 * Steps run from the event loop, so that replies do not recurse and nothing new starts once the
 * loop has ended.
 */
static void
schedule_step(struct tier_read *read)
{
	if (read->pending_commands == 0)
		event_active(read->timer, EV_TIMEOUT, 0);
}

/* Marks `part` to be fetched from the NAS and not stored. */
static void
bypass_store(struct tier_part *part)
{
	part->state = PART_TO_FETCH;
	part->retention = RETAIN_NONE;
	if (is_warm_up(part->read))
		fail_read(part->read, LOAD_TIER_UNREACHABLE);
}

static void
finish_command(struct tier_read *read)
{
	read->pending_commands--;
	schedule_step(read);
}

/* Sends a command whose callback must call finish_command(). Returns false if it cannot. */
static bool
start_command(struct tier_read *read, const struct store_command *command, store_callback *done,
	      void *context)
{
	bool sent = store_send(read->stage->client, command, done, context);

	read->pending_commands += sent;
	return sent;
}

/*
 * Returns the state of `part` from the reply to STORE_GET, or to STORE_SIZE for a warm-up. Valid
 * data is decrypted into the READ's buffer.
 */
static enum tier_part_state
parse_value(const struct tier_part *part, const struct store_reply *reply)
{
	const struct tier_chunk *chunk = part->chunk;

	if (reply->status == STORE_MISSING)
		return PART_MISSING;
	if (reply->size == strlen(CLAIM_VALUE))
		return PART_CLAIMED_ELSEWHERE;
	if (reply->size == chunk->size + AEAD_OVERHEAD &&
	    (is_warm_up(part->read) ||
	     aead_decrypt(&chunk->aead, chunk->key, reply->value, reply->size, part_data(part))))
		return PART_DONE;
	part->read->stage->tier->rejected++;
	log_ratelimited("%s: a value in the shared tier failed authentication, and is replaced "
			"from the NAS",
			ESCAPED(part->read->stage->export->config->name));
	return PART_INVALID;
}

/* A warm-up asks only for lengths, so it takes up nothing of the window. */
static uint32_t
window_cost(const struct tier_part *part)
{
	return is_warm_up(part->read) ? 0 : part->chunk->size;
}

static void
on_lookup_reply(void *context, const struct store_reply *reply)
{
	struct tier_part *part = context;

	tier_window_release(&part->read->stage->window, window_cost(part));
	if (reply->status == STORE_OK || reply->status == STORE_MISSING)
		part->state = parse_value(part, reply);
	else
		bypass_store(part);
	finish_command(part->read);
}

/* Read-ahead may queue for longer than a client's READ, because only its throughput matters. */
static int64_t
max_window_wait(const struct tier_read *read)
{
	int64_t client_wait = 2 * read->stage->tier->timeout;

	return read->request->origin.purpose == PURPOSE_CLIENT ? client_wait
							       : MAX(client_wait, WAIT_TIMEOUT);
}

static bool
look_up_part(struct tier_part *part)
{
	struct tier_read *read = part->read;
	struct store_command size = { .op = STORE_SIZE, .key = part->chunk->key };

	if (is_warm_up(read))
		return start_command(read, &size, on_lookup_reply, part);
	if (!tier_replica_get(read->stage->client, part->chunk, read->replica, on_lookup_reply,
			      part))
		return false;
	read->pending_commands++;
	return true;
}

static void
on_demand_counted(void *context, const struct store_reply *reply)
{
	struct tier_read *read = context;

	read->replica = tier_replica_choose(reply, store_max_replicas(read->stage->client));
	finish_command(read);
}

/*
 * Chooses the replica to read from, and returns whether that takes a command. The extra round trip
 * would not pay for a file of one chunk.
 */
static bool
count_demand(struct tier_read *read)
{
	const struct tier_chunk *first = read->chunks, *last = &read->chunks[read->part_count - 1];

	if (read->demand_counted || is_warm_up(read) || read->attributes.size <= CHUNK_SIZE ||
	    first->offset / BLOCK_SIZE != last->offset / BLOCK_SIZE ||
	    store_max_replicas(read->stage->client) < 2)
		return false;
	read->demand_counted = true;
	read->pending_commands += tier_replica_add_demand(
		read->stage->client, first, chunks_size(read), on_demand_counted, read);
	return read->pending_commands > 0;
}

/*
 * Looks up all PART_UNKNOWN parts. Returns false if the READ has to wait for the window. A READ
 * that has waited for too long bypasses the store.
 */
static bool
look_up_parts(struct tier_read *read, int64_t now)
{
	struct tier_window *window = &read->stage->window;
	bool admitted = is_warm_up(read) || tier_window_try_admit(window, &read->waiter, now);

	if (!admitted && now - read->waiter.since < max_window_wait(read))
		return false;
	tier_window_cancel_wait(window, &read->waiter);
	for (struct tier_part *part = read->parts; part < read->parts + read->part_count; part++) {
		if (part->state != PART_UNKNOWN)
			continue;
		if (admitted && look_up_part(part))
			tier_window_charge(window, window_cost(part));
		else
			bypass_store(part);
	}
	return true;
}

static void
on_claim_reply(void *context, const struct store_reply *reply)
{
	struct tier_part *part = context;

	if (reply->status == STORE_OK) {
		part->state = PART_TO_FETCH;
		part->claimed = true;
	} else if (reply->status == STORE_EXISTS) {
		part->state = PART_CLAIMED_ELSEWHERE;
	} else {
		bypass_store(part);
	}
	finish_command(part->read);
}

/*
 * Returns the command that takes or renews the claim on `part`. A renewal may take the whole
 * `timeout` to reach the store, but nobody waits for a claim longer than WAIT_TIMEOUT.
 */
static struct store_command
claim_command(const struct tier_part *part, enum store_op op)
{
	int64_t ttl = CLAIM_RENEW_INTERVAL + CLAIM_RENEW_MARGIN + part->read->stage->tier->timeout;

	return (struct store_command){ op, part->chunk->key, CLAIM_VALUE, strlen(CLAIM_VALUE),
				       .ttl = MIN(ttl, WAIT_TIMEOUT) };
}

/* An invalid value is overwritten without a claim, because STORE_ADD would fail on it. */
static void
claim_part(struct tier_part *part, enum tier_retention retention)
{
	struct store_command command = claim_command(part, STORE_ADD);

	part->retention = retention;
	if (part->state == PART_INVALID || retention == RETAIN_NONE)
		part->state = PART_TO_FETCH;
	else if (!start_command(part->read, &command, on_claim_reply, part))
		bypass_store(part);
}

static bool
is_absent(const struct tier_part *part)
{
	return part->state == PART_MISSING || part->state == PART_INVALID;
}

/* Schedules another lookup, at `when`, of each part for which the store had no data. */
static void
schedule_lookup(struct tier_read *read, int64_t when)
{
	for (struct tier_part *part = read->parts; part < read->parts + read->part_count; part++)
		if (is_absent(part) || part->state == PART_CLAIMED_ELSEWHERE)
			part->state = PART_UNKNOWN;
	read->resume_at = when;
}

/*
 * The version already existed when the first host read it, so that host's wait counts toward
 * settling.
 */
static void
on_readers_counted(void *context, const struct store_reply *reply)
{
	struct tier_read *read = context;

	read->readers = reply->count;
	read->readers_age = reply->age;
	read->settled |= reply->age >= read->settle_age;
	finish_command(read);
}

static struct store_room
room_for(const struct tier_part *part)
{
	return store_room(part->read->stage->client, part->chunk->key);
}

/*
 * Counts the hosts that read this file, if the count could change what is stored. Returns whether
 * the command was sent.
 */
static bool
count_readers(struct tier_read *read)
{
	struct tier_file file = file_of(read);
	char key[CHUNK_KEY_SIZE], member[sizeof("ffffffffffffffff")];
	struct store_command command = { STORE_ADD_MEMBER, key, member, sizeof(member) - 1,
					 .ttl = READERS_TTL };
	bool needed = !read->settled;

	if (read->readers_counted || read->attributes.size < MIN_SIZE_TO_COUNT_READERS)
		return false;
	for (unsigned i = 0; i < read->part_count && !needed; i++)
		needed = tier_retention_available(room_for(&read->parts[i])) == RETAIN_SHORT;
	if (!needed)
		return false;
	read->readers_counted = true;
	tier_chunk_readers_key(&file, key);
	snprintf(member, sizeof(member), "%016" PRIx64, read->stage->tier->run_id);
	return start_command(read, &command, on_readers_counted, read);
}

/* Decides for how long a missed part is stored, and starts eviction if its node is full. */
static enum tier_retention
choose_retention(const struct tier_part *part)
{
	struct tier_read *read = part->read;
	struct tier_stage *stage = read->stage;
	struct store_room room = room_for(part);
	enum tier_retention available = tier_retention_available(room);

	if (!read->settled || stage->nas_omits_attributes)
		return RETAIN_NONE;
	if (available == RETAIN_LONG)
		return available;
	if (room.fullness >= TIER_FULLNESS_LONG_TTL)
		store_make_room(stage->client, part->chunk->key, part->chunk->size);
	if (available == RETAIN_SHORT && read->readers > 1)
		return available;
	stage->tier->not_admitted++;
	return RETAIN_NONE;
}

/*
 * Claims the absent parts of a client's READ, after counting the readers or waiting for the version
 * to settle if need be.
 */
static void
handle_miss(struct tier_read *read, int64_t now)
{
	if (count_readers(read))
		return;
	if (!read->settled && read->readers >= MIN_HOSTS_TO_WAIT &&
	    read->settle_age - read->readers_age <= WAIT_TIMEOUT) {
		read->settled = true; /* by the time of the next lookup */
		schedule_lookup(read,
				now + read->settle_age - read->readers_age + 10 * MILLISECOND);
		read->started_at = read->resume_at;
		return;
	}
	for (struct tier_part *part = read->parts; part < read->parts + read->part_count; part++)
		if (is_absent(part))
			claim_part(part, choose_retention(part));
}

/*
 * A warm-up stores only with the long TTL, and waits while the node is busy or is making room. All
 * its parts lie in one block, and therefore on one node.
 */
static void
handle_warm_up_miss(struct tier_read *read, int64_t now)
{
	struct store_client *client = read->stage->client;
	struct store_room room = room_for(read->parts);
	bool full = room.fullness >= TIER_FULLNESS_LONG_TTL;

	if (read->load->args.share_mode == SHARE_MODE_CHECK) {
		fail_read(read, LOAD_NOT_CACHED);
	} else if (!read->settled) {
		fail_read(read, LOAD_TOO_YOUNG);
	} else if (!full && !room.busy) {
		for (struct tier_part *part = read->parts; part < read->parts + read->part_count;
		     part++)
			if (is_absent(part))
				claim_part(part, RETAIN_LONG);
	} else if (*read->load->args.cancelled || now - read->created_at >= MAX_ROOM_WAIT ||
		   (full && !store_make_room(client, read->chunks[0].key, read->size))) {
		fail_read(read, full ? LOAD_NOT_CACHED : LOAD_TIER_UNREACHABLE);
	} else {
		schedule_lookup(read, now + (full ? EVICTION_POLL_INTERVAL : BUSY_POLL_INTERVAL));
		read->started_at = read->resume_at;
	}
}

/* Deletes our claim, so that other hosts stop waiting for a part that we will not store. */
static void
release_claim(struct tier_part *part)
{
	struct store_command command = { .op = STORE_DELETE, .key = part->chunk->key };

	if (part->claimed)
		store_send(part->read->stage->client, &command, NULL, NULL);
	part->claimed = false;
}

static void
on_store_reply(void *context, const struct store_reply *reply)
{
	struct tier_read *read = context;

	if (reply->status != STORE_OK)
		fail_read(read,
			  reply->status == STORE_FULL ? LOAD_NOT_CACHED : LOAD_TIER_UNREACHABLE);
	finish_command(read);
}

/*
 * Stores a fetched part, which replaces our claim. Returns whether it was sent. Only a warm-up
 * waits for the reply.
 */
static bool
store_part(struct tier_part *part)
{
	struct tier_read *read = part->read;
	const struct tier_chunk *chunk = part->chunk;
	char *value = must(malloc(chunk->size + AEAD_OVERHEAD));
	struct store_command command = { STORE_SET, chunk->key, value, chunk->size + AEAD_OVERHEAD,
					 .ttl = tier_retention_ttl(part->retention) };
	bool wait_for_reply = is_warm_up(read), sent;

	aead_encrypt(&chunk->aead, chunk->key, part_data(part), chunk->size, value);
	sent = store_send(read->stage->client, &command, wait_for_reply ? on_store_reply : NULL,
			  read);
	if (sent) {
		read->stage->tier->stored_bytes += chunk->size;
		read->pending_commands += wait_for_reply;
		part->claimed = false;
	} else if (wait_for_reply) {
		fail_read(read, LOAD_TIER_UNREACHABLE);
	}
	free(value);
	return sent;
}

/* Returns whether a fill's reply belongs to the version from which the keys were derived. */
static bool
is_expected_version(const struct tier_read *read, struct request *request)
{
	struct file_view view;

	read->stage->nas_omits_attributes =
		reply_attributes(&request->reply, request->call.proc) == NULL;
	if (*tier_write_seq(read->stage->tier, &request->call.args.handle) != read->write_seq)
		return false;
	metacache_view(read->stage->meta_export, &request->call.args.handle, NULL, meta_now(),
		       &view);
	return read_reply_matches_version(request, &read->attributes) && view.known &&
	       !view.mutating && version_equal(&view.attributes, &read->attributes);
}

static void
finish_fill(struct tier_part *first, const struct request *request)
{
	struct request_trace *trace = &first->read->request->trace;

	trace->source = request->trace.source;
	trace->link = request->trace.link;
	for (struct tier_part *part = first; part < first->fill_end; part++) {
		part->state = PART_DONE;
		if (part->retention == RETAIN_NONE || !store_part(part) ||
		    part->retention == RETAIN_SHORT)
			part->read->not_kept = true;
	}
}

static void
on_fill_reply(struct request *request, void *context)
{
	struct tier_part *first = context;
	struct tier_read *read = first->read;

	if (!request_succeeded(request)) {
		read->got_jukebox |= request_propagate_jukebox(request, read->request);
		if (!read->failed)
			read->result = cache_load_failure(request);
		fail_read(read, read->result.status);
	} else if (!is_expected_version(read, request)) {
		fail_read(read, LOAD_TOO_YOUNG);
	} else if (short_read_collect(request, part_data(first), first->chunk->offset)) {
		request_submit(request, read->stage->stage.next, on_fill_reply, first);
		return;
	} else {
		/* A reply of this version cannot end the file before these chunks. */
		assert(request->call.args.read.count == 0);
		finish_fill(first, request);
	}
	request_free(request);
	read->pending_fills--;
	schedule_step(read);
}

/*
 * Fetches the run of PART_TO_FETCH parts that starts at `first`, up to the end of the block.
 * Returns the part after that run.
 */
static struct tier_part *
start_fill(struct tier_read *read, struct tier_part *first)
{
	struct request *request = request_child(read->request, NFS3_READ);
	struct tier_part *end = first;
	uint32_t size = 0;

	do {
		end->state = PART_FETCHING;
		size += end++->chunk->size;
	} while (end < read->parts + read->part_count && end->state == PART_TO_FETCH &&
		 end->chunk->offset % BLOCK_SIZE != 0);
	first->fill_end = end;
	request->call.args.read =
		(READ3args){ read->request->call.args.handle, first->chunk->offset, size };
	read->pending_fills++;
	read->fetched = true;
	request_submit(request, read->stage->stage.next, on_fill_reply, first);
	return end;
}

/* Fetches all PART_TO_FETCH parts from the NAS. */
static void
start_fills(struct tier_read *read)
{
	for (struct tier_part *part = read->parts; part < read->parts + read->part_count;)
		part = part->state == PART_TO_FETCH ? start_fill(read, part) : part + 1;
}

/*
 * Handles parts that other hosts have claimed. The first pass of a warm-up leaves them to those
 * hosts. Other READs poll until WAIT_TIMEOUT, and then fetch the parts themselves.
 */
static void
wait_for_claims(struct tier_read *read, int64_t now)
{
	enum share_mode share_mode =
		is_warm_up(read) ? read->load->args.share_mode : SHARE_MODE_NONE;

	if (share_mode == SHARE_MODE_CHECK) {
		fail_read(read, LOAD_NOT_CACHED);
	} else if (share_mode == SHARE_MODE_FIRST_PASS || now - read->started_at >= WAIT_TIMEOUT) {
		for (struct tier_part *part = read->parts; part < read->parts + read->part_count;
		     part++)
			if (part->state == PART_CLAIMED_ELSEWHERE)
				part->state = share_mode == SHARE_MODE_FIRST_PASS ? PART_DONE
										  : PART_INVALID;
	} else {
		read->stage->tier->waits += !read->waited_for_claim;
		read->waited_for_claim = true;
		read->poll_interval =
			MIN(MAX(2 * read->poll_interval, MIN_POLL_INTERVAL), MAX_POLL_INTERVAL);
		schedule_lookup(read, now + read->poll_interval);
	}
}

/*
 * Returns whether no part is found or will be stored. It is then cheaper to pass the READ on than
 * to fetch whole chunks.
 */
static bool
bypasses_all_parts(const struct tier_read *read)
{
	for (unsigned i = 0; i < read->part_count; i++)
		if (read->parts[i].state != PART_TO_FETCH ||
		    read->parts[i].retention != RETAIN_NONE)
			return false;
	return true;
}

/*
 * Takes the next step of `read`, which must have no command in flight. Returns whether a further
 * step may be possible at once.
 */
static bool
run_step(struct tier_read *read, int64_t now)
{
	if (count_parts(read, PART_MISSING) + count_parts(read, PART_INVALID) > 0)
		(is_warm_up(read) ? handle_warm_up_miss : handle_miss)(read, now);
	else if (bypasses_all_parts(read))
		fail_read(read, LOAD_NOT_CACHED);
	else if (count_parts(read, PART_TO_FETCH) > 0)
		start_fills(read);
	else if (count_parts(read, PART_CLAIMED_ELSEWHERE) > 0)
		wait_for_claims(read, now);
	else if (count_parts(read, PART_UNKNOWN) > 0 && now >= read->resume_at)
		return count_demand(read) || look_up_parts(read, now);
	else
		return false;
	return true;
}

static void
renew_claims(struct tier_read *read, int64_t now)
{
	if (now - read->renewed_at < CLAIM_RENEW_INTERVAL || now - read->started_at >= WAIT_TIMEOUT)
		return;
	read->renewed_at = now;
	for (const struct tier_part *part = read->parts; part < read->parts + read->part_count;
	     part++) {
		struct store_command command = claim_command(part, STORE_EXPIRE);

		if (part->claimed)
			store_send(read->stage->client, &command, NULL, NULL);
	}
}

static void
set_timer(struct tier_read *read, int64_t now)
{
	int64_t due = read->renewed_at + CLAIM_RENEW_INTERVAL;
	struct timeval delay;

	if (due <= now)
		due = now + CLAIM_RENEW_INTERVAL;
	if (read->resume_at > now)
		due = MIN(due, read->resume_at);
	delay = clock_timeval(due - now);
	evtimer_add(read->timer, &delay);
}

/* Advances the READ as far as it can go, and then either waits or finishes it. */
static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct tier_read *read = argument;
	int64_t now = clock_now();

	(void)fd, (void)what;
	renew_claims(read, now);
	while (read->pending_commands == 0 && !read->failed && run_step(read, now))
		continue;
	if (read->pending_commands > 0 || read->pending_fills > 0 ||
	    (!read->failed && count_parts(read, PART_DONE) < read->part_count)) {
		set_timer(read, now);
		return;
	}
	for (unsigned i = 0; i < read->part_count; i++)
		release_claim(&read->parts[i]);
	finish_read(read);
}

void
tier_read_start(struct tier_stage *stage, struct request *request, struct cache_load *load,
		const struct file_view *view)
{
	const READ3args *args = &request->call.args.read;
	struct tier_read *read = NEW(struct tier_read);
	struct tier_file file;

	read->stage = stage;
	read->request = request;
	read->load = load;
	read->result.status = LOAD_CACHED;
	read->attributes = view->attributes;
	read->settled = view->settled;
	read->settle_age = view->margin;
	read->write_seq = *tier_write_seq(stage->tier, &args->file);
	read->size =
		(uint32_t)MIN(MIN(args->count, BLOCK_SIZE), view->attributes.size - args->offset);
	file = file_of(read);
	read->part_count = tier_chunk_split(&file, args->offset, read->size, read->chunks);
	for (unsigned i = 0; i < read->part_count; i++)
		read->parts[i] = (struct tier_part){ .read = read, .chunk = &read->chunks[i] };
	read->timer = read->waiter.wakeup = must(evtimer_new(stage->base, on_timer, read));
	read->created_at = read->started_at = read->renewed_at = clock_now();
	LIST_INSERT_HEAD(&stage->reads, read, entry);
	schedule_step(read);
}

void
tier_read_stop_all(struct tier_stage *stage)
{
	for (struct tier_read *read = LIST_FIRST(&stage->reads), *next; read != NULL; read = next) {
		next = LIST_NEXT(read, entry);
		if (is_warm_up(read))
			finish_warm_up(read, (struct load_result){ .status = LOAD_STOPPED });
		else
			request_complete(free_read(read), OUTCOME_STOPPED);
	}
}
