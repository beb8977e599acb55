#include "proxy/shared_meta/generations.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "metacache/hashtable.h"
#include "nfs/byteorder.h"
#include "proxy/cluster/aead.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"

#define CACHE_SLOTS 1024
#define CACHE_TIME SECOND
#define RENEW_INTERVAL HOUR

/* If more deletions than this cannot be completed, all records of the export are ended. */
#define MAX_FAILED_DELETIONS 1024

/*
 * A generation is deleted at most every DELETE_INTERVAL. If the last deletion found none, no host
 * is reading that directory, and IDLE_DELETE_INTERVAL applies.
 */
#define DELETE_INTERVAL (250 * MILLISECOND)
#define IDLE_DELETE_INTERVAL SECOND

#define ENCRYPTED_SIZE (sizeof(uint64_t) + AEAD_OVERHEAD)

struct cached_generation {
	uint64_t id, number;
	int64_t asked_at, renewed_at;
};

/* A generation that has been ended lately, or that the tier may still have. */
struct generation_deletion {
	struct hashtable_item link;
	LIST_ENTRY(generation_deletion) entry;
	uint64_t id;
	int64_t not_before;
	bool wanted, in_flight, failed;
	bool missed_owner; /* it went to a fallback node, and is repeated when its own returns */
};

struct generations {
	const struct export *export;
	const struct cluster_secret *secret;
	struct store_client *store;
	struct event *timer; /* is pending while there are deletions */
	struct cached_generation cache[CACHE_SLOTS];
	struct hashtable deletions_by_id;
	LIST_HEAD(, generation_deletion) deletions;
};

/* A call of generations_get() that waits for the tier. */
struct chain_request {
	generations_callback *done;
	void *context;
	uint64_t digest;
	unsigned pending;
	bool failed;
};

/* The commands for one generation. */
struct generation_call {
	struct generations *generations;
	struct chain_request *chain; /* NULL for a renewal */
	uint64_t id, number;
	int64_t asked_at;
	bool has_stored;
	struct aead_key aead;
	char key[STORE_KEY_SIZE];
};

/*
 * The seed keeps these ids apart from the keys of directories. Without it, the path "" would
 * collide with the root of a whole NAS, whose handle is empty.
 */
static uint64_t
tree_id(const char *path, size_t size)
{
	return XXH3_64bits_withSeed(path, size, 1);
}

/* Adds the ids of the directories above `path`, from the top. */
static void
add_ancestors(struct generation_chain *chain, const char *path)
{
	for (const char *slash = strchr(path, '/');
	     slash != NULL && chain->count <= GENERATION_MAX_DEPTH; slash = strchr(slash + 1, '/'))
		chain->ids[chain->count++] = tree_id(path, (size_t)(slash - path));
}

void
generation_chain_init(struct generation_chain *chain, const char *path, uint64_t dir_key)
{
	*chain = (struct generation_chain){ 0 };
	if (path != NULL) {
		chain->path_hash = XXH3_64bits(path, strlen(path));
		add_ancestors(chain, path);
	} else {
		chain->ids[chain->count++] = GENERATION_NO_PATH;
	}
	if (dir_key != 0)
		chain->ids[chain->count++] = dir_key;
}

uint64_t
generation_of_tree(const char *path)
{
	struct generation_chain chain;

	generation_chain_init(&chain, path, 0);
	return chain.count > GENERATION_MAX_DEPTH ? chain.ids[GENERATION_MAX_DEPTH]
						  : tree_id(path, strlen(path));
}

static void
derive_key(const struct generations *generations, uint64_t id, struct aead_key *aead,
	   char key[STORE_KEY_SIZE])
{
	char subject[sizeof(id)];

	put_be64(subject, id);
	aead_derive_key(aead, generations->secret, generations->export->config->cluster_name,
			"generation", subject, sizeof(subject));
	snprintf(key, STORE_KEY_SIZE, "nfsplus:meta:gen:%s", aead->name);
}

static struct generation_call *
new_call(struct generations *generations, uint64_t id)
{
	struct generation_call *call = NEW(struct generation_call);

	call->generations = generations;
	call->id = id;
	call->asked_at = clock_now();
	derive_key(generations, id, &call->aead, call->key);
	return call;
}

/* Sends a command that has no value. If no node can take it, `done` is called at once. */
static void
send_command(struct generation_call *call, enum store_op op, store_callback *done)
{
	struct store_command command = { .op = op, .key = call->key, .ttl = STORE_MAX_TTL };

	if (!store_send(call->generations->store, &command, done, call))
		done(call, &(struct store_reply){ .status = STORE_FAILED });
}

static void
put_chain_request(struct chain_request *request)
{
	struct chain_request ended = *request;

	if (--request->pending > 0)
		return;
	free(request);
	ended.done(ended.context, ended.failed ? 0 : ended.digest | 1);
}

static struct cached_generation *
cache_slot(struct generations *generations, uint64_t id)
{
	return &generations->cache[id % CACHE_SLOTS];
}

static void
finish_call(struct generation_call *call, bool found)
{
	struct cached_generation *cached = cache_slot(call->generations, call->id);
	struct chain_request *request = call->chain;

	if (found) {
		bool is_same = cached->id == call->id && cached->number == call->number;

		*cached = (struct cached_generation){ call->id, call->number, call->asked_at,
						      is_same ? cached->renewed_at : 0 };
		if (call->has_stored)
			cached->renewed_at = call->asked_at;
	}
	request->digest += call->number;
	request->failed |= !found;
	free(call);
	put_chain_request(request);
}

static void on_value(void *context, const struct store_reply *reply);

static void
on_stored(void *call, const struct store_reply *reply)
{
	if (reply->status == STORE_EXISTS)
		send_command(call, STORE_GET, on_value);
	else
		finish_call(call, reply->status == STORE_OK);
}

static void
begin_generation(struct generation_call *call, enum store_op op)
{
	struct store_client *store = call->generations->store;
	char number[sizeof(call->number)], encrypted[ENCRYPTED_SIZE];
	struct store_command command = { .op = op,
					 .key = call->key,
					 .value = encrypted,
					 .size = ENCRYPTED_SIZE,
					 .ttl = STORE_MAX_TTL };

	call->has_stored = true;
	call->number = random_u64();
	put_be64(number, call->number);
	aead_encrypt(&call->aead, call->key, number, sizeof(number), encrypted);
	if (store_room(store, call->key).fullness >= METADATA_FULLNESS_MAX ||
	    !store_send(store, &command, on_stored, call))
		finish_call(call, false);
}

static void
on_value(void *context, const struct store_reply *reply)
{
	struct generation_call *call = context;
	char number[sizeof(call->number)];

	if (reply->status == STORE_OK && reply->size == ENCRYPTED_SIZE &&
	    aead_decrypt(&call->aead, call->key, reply->value, reply->size, number)) {
		call->number = get_be64(number);
		finish_call(call, true);
	} else if ((reply->status == STORE_OK || reply->status == STORE_MISSING) &&
		   !call->has_stored) {
		begin_generation(call, reply->status == STORE_OK ? STORE_SET : STORE_ADD);
	} else {
		finish_call(call, false);
	}
}

void
generations_get(struct generations *generations, const struct generation_chain *chain,
		generations_callback *done, void *context)
{
	struct chain_request *request = NEW(struct chain_request);
	int64_t now = clock_now();

	*request = (struct chain_request){ .done = done, .context = context, .pending = 1 };
	for (unsigned i = 0; i < chain->count; i++) {
		const struct cached_generation *cached = cache_slot(generations, chain->ids[i]);
		struct generation_call *call;

		if (cached->id == chain->ids[i] && cached->asked_at != 0 &&
		    now - cached->asked_at < CACHE_TIME) {
			request->digest += cached->number;
			continue;
		}
		call = new_call(generations, chain->ids[i]);
		call->chain = request;
		request->pending++;
		send_command(call, STORE_GET, on_value);
	}
	put_chain_request(request);
}

static void
on_renewed(void *call, const struct store_reply *reply)
{
	(void)reply;
	free(call);
}

void
generations_renew(struct generations *generations, const struct generation_chain *chain)
{
	int64_t now = clock_now();

	for (unsigned i = 0; i < chain->count; i++) {
		struct cached_generation *cached = cache_slot(generations, chain->ids[i]);

		if (cached->id != chain->ids[i] ||
		    (cached->renewed_at != 0 && now - cached->renewed_at < RENEW_INTERVAL))
			continue;
		cached->renewed_at = now;
		send_command(new_call(generations, cached->id), STORE_EXPIRE, on_renewed);
	}
}

static uint64_t
hash_deletion(const struct hashtable_item *link)
{
	return ((const struct generation_deletion *)link)->id;
}

static void
free_deletion(struct generations *generations, struct generation_deletion *deletion)
{
	hashtable_remove(&generations->deletions_by_id, &deletion->link, deletion->id);
	LIST_REMOVE(deletion, entry);
	free(deletion);
}

static void
on_deleted(void *context, const struct store_reply *reply)
{
	struct generation_deletion *deletion = context;

	deletion->in_flight = false;
	deletion->failed = reply->status != STORE_OK && reply->status != STORE_MISSING;
	deletion->wanted |= deletion->failed;
	if (reply->status != STORE_OK)
		deletion->not_before += IDLE_DELETE_INTERVAL - DELETE_INTERVAL;
}

static void
delete_if_due(struct generations *generations, struct generation_deletion *deletion, int64_t now)
{
	struct store_client *store = generations->store;
	struct cached_generation *cached = cache_slot(generations, deletion->id);
	char key[STORE_KEY_SIZE];
	struct store_command command = { .op = STORE_DELETE, .key = key };
	struct aead_key aead;

	if (deletion->in_flight || now < deletion->not_before)
		return;
	derive_key(generations, deletion->id, &aead, key);
	if (!deletion->wanted && store_uses_fallback(store, key)) {
		deletion->not_before = now + IDLE_DELETE_INTERVAL;
		return;
	}
	if (cached->id == deletion->id)
		cached->asked_at = 0;
	deletion->wanted = false;
	deletion->in_flight = true;
	deletion->not_before = now + DELETE_INTERVAL;
	/* The node may go out of use, or return, just as the command is sent. */
	deletion->missed_owner = store_uses_fallback(store, key);
	if (!store_send(store, &command, on_deleted, deletion))
		on_deleted(deletion, &(struct store_reply){ .status = STORE_FAILED });
	deletion->missed_owner |= store_uses_fallback(store, key);
}

static bool
is_incomplete(const struct generation_deletion *deletion)
{
	return !deletion->in_flight && (deletion->failed || deletion->missed_owner);
}

/* Replaces the incomplete deletions with the few that cover the whole export. */
static void
end_export(struct generations *generations)
{
	const struct export *export = generations->export;
	nfs_fh3 root = export_root_handle(export);
	struct generation_deletion *deletion, *next;

	for (deletion = LIST_FIRST(&generations->deletions); deletion != NULL; deletion = next) {
		next = LIST_NEXT(deletion, entry);
		if (is_incomplete(deletion))
			free_deletion(generations, deletion);
	}
	generations_end(generations, generation_of_tree(""));
	generations_end(generations, handle_hash(&root));
	generations_end(generations, GENERATION_NO_PATH);
}

static void
start_timer(struct generations *generations)
{
	struct timeval delay = clock_timeval(DELETE_INTERVAL);

	if (!LIST_EMPTY(&generations->deletions) && !evtimer_pending(generations->timer, NULL))
		evtimer_add(generations->timer, &delay);
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct generations *generations = argument;
	struct generation_deletion *deletion, *next;
	int64_t now = clock_now();
	size_t incomplete = 0;

	(void)fd, (void)what;
	for (deletion = LIST_FIRST(&generations->deletions); deletion != NULL; deletion = next) {
		next = LIST_NEXT(deletion, entry);
		incomplete += is_incomplete(deletion);
		if (deletion->wanted || deletion->missed_owner)
			delete_if_due(generations, deletion, now);
		else if (!deletion->in_flight && now >= deletion->not_before)
			free_deletion(generations, deletion);
	}
	if (incomplete > MAX_FAILED_DELETIONS)
		end_export(generations);
	start_timer(generations);
}

static struct generation_deletion *
find_or_add_deletion(struct generations *generations, uint64_t id)
{
	struct hashtable *table = &generations->deletions_by_id;
	struct generation_deletion *deletion =
		(struct generation_deletion *)hashtable_find(table, id, hash_deletion);

	if (deletion != NULL)
		return deletion;
	deletion = NEW(struct generation_deletion);
	deletion->id = id;
	must(hashtable_insert(table, &deletion->link, id, hash_deletion) ? deletion : NULL);
	LIST_INSERT_HEAD(&generations->deletions, deletion, entry);
	start_timer(generations);
	return deletion;
}

void
generations_end(struct generations *generations, uint64_t id)
{
	struct generation_deletion *deletion = find_or_add_deletion(generations, id);

	deletion->wanted = true;
	delete_if_due(generations, deletion, clock_now());
}

struct generations *
generations_new(const struct export *export, const struct cluster_secret *secret,
		struct store_client *store, struct event_base *base)
{
	struct generations *generations = NEW(struct generations);

	generations->export = export;
	generations->secret = secret;
	generations->store = store;
	generations->timer = must(evtimer_new(base, on_timer, generations));
	return generations;
}

void
generations_free(struct generations *generations)
{
	struct generation_deletion *deletion, *next;

	for (deletion = LIST_FIRST(&generations->deletions); deletion != NULL; deletion = next) {
		next = LIST_NEXT(deletion, entry);
		free(deletion);
	}
	hashtable_clear(&generations->deletions_by_id);
	event_free(generations->timer);
	free(generations);
}
