#include "proxy/invalidation/lease_watch.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/invalidation/lease.h"
#include "proxy/lib/memory.h"

/* Holders count a lease's term from before it was appended. The margin is for clocks that drift. */
#define HONORED_FOR (LEASE_TERM + SECOND)

/* Leases that are read within SLOT_TIME share a slot, so a slot has expired when it is reused. */
#define LEASE_SLOTS 16
#define SLOT_TIME (5 * SECOND)

#define MAX_WATCHED 65536

#define RECENT_BUCKETS 1024
#define BUCKET_SIZE 16

struct lease_slot {
	struct ctime_range range;
	int64_t opened_at, expires_at;
};

struct watched {
	struct hashtable_item link;
	STAILQ_ENTRY(watched) entry;
	uint64_t key;
	int64_t due_at;
	struct lease_observation observation;
};

/*
 * These are the observations that no known lease covers, collected for a second or two. A full
 * bucket keeps those that changed last, as a lease is likeliest to cover them.
 */
struct recent_observations {
	struct ctime_range dropped;
	uint8_t counts[RECENT_BUCKETS];
	struct lease_observation buckets[RECENT_BUCKETS][BUCKET_SIZE];
};

struct lease_watch {
	pthread_mutex_t lock;
	struct lease_slot leases[LEASE_SLOTS];
	size_t newest_lease;
	int64_t forgotten_until; /* when the last lease that has left `leases` expired */

	struct hashtable table;
	STAILQ_HEAD(, watched) queue;
	bool overflowed;

	struct recent_observations recent[2];
	size_t filling; /* the index in `recent` */
	int64_t filling_since;
};

/* A watched_call is the state of one call of lease_watch_note_reply(). */
struct watched_call {
	struct lease_watch *watch;
	bool mutates;
	int64_t sent_at, now;
};

struct lease_watch *
lease_watch_new(struct ctime_range unchecked, int64_t now)
{
	struct lease_watch *watch = NEW(struct lease_watch);

	pthread_mutex_init(&watch->lock, NULL);
	STAILQ_INIT(&watch->queue);
	watch->recent[watch->filling].dropped = unchecked;
	watch->filling_since = now;
	return watch;
}

static struct lease_observation
remove_first(struct lease_watch *watch)
{
	struct watched *first = STAILQ_FIRST(&watch->queue);
	struct lease_observation observation = first->observation;

	STAILQ_REMOVE_HEAD(&watch->queue, entry);
	hashtable_remove(&watch->table, &first->link, first->key);
	free(first);
	return observation;
}

void
lease_watch_free(struct lease_watch *watch)
{
	while (!STAILQ_EMPTY(&watch->queue))
		remove_first(watch);
	hashtable_clear(&watch->table);
	pthread_mutex_destroy(&watch->lock);
	free(watch);
}

static uint64_t
hash_watched(const struct hashtable_item *link)
{
	return ((const struct watched *)link)->key;
}

static void
merge_observation(struct lease_observation *into, const struct lease_observation *observation)
{
	into->kind = MAX(into->kind, observation->kind);
	into->ctimes = ctime_range_join(into->ctimes, observation->ctimes);
	into->sent_at = MIN(into->sent_at, observation->sent_at);
}

static void
add_watched(struct lease_watch *watch, const struct lease_observation *observation, int64_t due_at)
{
	nfs_fh3 object = handle_view(&observation->object);
	uint64_t key = handle_hash(&object);
	struct watched *watched =
		(struct watched *)hashtable_find(&watch->table, key, hash_watched);

	if (watched != NULL) {
		merge_observation(&watched->observation, observation);
	} else if (watch->table.count == MAX_WATCHED) {
		watch->overflowed = true;
	} else {
		watched = NEW(struct watched);
		*watched = (struct watched){ .key = key,
					     .due_at = due_at,
					     .observation = *observation };
		must(hashtable_insert(&watch->table, &watched->link, key, hash_watched) ? watched
											: NULL);
		STAILQ_INSERT_TAIL(&watch->queue, watched, entry);
	}
}

static void
add_recent(struct recent_observations *recent, const struct lease_observation *observation)
{
	nfs_fh3 object = handle_view(&observation->object);
	size_t index = handle_hash(&object) % RECENT_BUCKETS;
	struct lease_observation *bucket = recent->buckets[index], *oldest = bucket;

	for (struct lease_observation *known = bucket; known < bucket + recent->counts[index];
	     known++) {
		if (handle_matches(&known->object, &object)) {
			merge_observation(known, observation);
			return;
		}
		if (known->ctimes.end < oldest->ctimes.end)
			oldest = known;
	}
	if (recent->counts[index] < BUCKET_SIZE) {
		bucket[recent->counts[index]++] = *observation;
	} else if (oldest->ctimes.end < observation->ctimes.end) {
		recent->dropped = ctime_range_join(recent->dropped, oldest->ctimes);
		*oldest = *observation;
	} else {
		recent->dropped = ctime_range_join(recent->dropped, observation->ctimes);
	}
}

static bool
is_leased(const struct lease_watch *watch, int64_t ctime, int64_t sent_at)
{
	for (const struct lease_slot *slot = watch->leases; slot < watch->leases + LEASE_SLOTS;
	     slot++)
		if (sent_at < slot->expires_at && ctime_range_has(slot->range, ctime))
			return true;
	return sent_at < watch->forgotten_until;
}

/*
 * A second change within a tick of the NAS's clock leaves the version as it is. That matters for
 * what is cached before the version has settled: names, and data that this host has written.
 */
static enum inval_kind
invalidation_kind(const struct watched_call *ctx, ftype3 type)
{
	if (type == NF3DIR)
		return INVAL_CHANGED;
	return ctx->mutates ? INVAL_DATA : INVAL_CHECK;
}

static void
note_object(const struct watched_call *ctx, const nfs_fh3 *object, const fattr3 *attributes)
{
	struct lease_watch *watch = ctx->watch;
	struct lease_observation observation = { .sent_at = ctx->sent_at };

	if (object == NULL || object->data.data_len == 0 || attributes == NULL)
		return;
	handle_set(&observation.object, object);
	observation.kind = invalidation_kind(ctx, attributes->type);
	observation.ctimes = ctime_range_of(nfstime_nanoseconds(attributes->ctime));
	pthread_mutex_lock(&watch->lock);
	if (is_leased(watch, observation.ctimes.first, ctx->sent_at))
		add_watched(watch, &observation, ctx->now + LEASE_WATCH_DELAY);
	else
		add_recent(&watch->recent[watch->filling], &observation);
	pthread_mutex_unlock(&watch->lock);
}

void
lease_watch_note_reply(struct lease_watch *watch, struct call *call, struct reply *reply,
		       int64_t sent_at, int64_t now)
{
	struct watched_call ctx = { watch, proc_mutates(call->proc), sent_at, now };
	struct reply_parts parts = reply_parts(reply, call->proc);
	struct listing_cursor cursor;
	struct listing_entry entry;

	note_object(&ctx, &call->args.handle, reply_attributes(reply, call->proc));
	note_object(&ctx, call_second_handle(call), reply_optional_attributes(parts.after[1]));
	note_object(&ctx, parts.child, reply_optional_attributes(parts.child_attributes));
	if (call->proc->id != NFS3_READDIRPLUS || reply_status(reply) != NFS3_OK)
		return;
	listing_open(&cursor, &reply->results.listing, true);
	while (listing_next(&cursor, &entry))
		if (entry.handle.handle_follows)
			note_object(&ctx, &entry.handle.post_op_fh3_u.handle,
				    reply_optional_attributes(&entry.attributes));
}

/* The type is not known, so this assumes a directory, whose event also invalidates a file. */
void
lease_watch_note_import(struct lease_watch *watch, const nfs_fh3 *object, nfstime3 ctime,
			int64_t now)
{
	note_object(&(struct watched_call){ watch, false, now, now }, object,
		    &(fattr3){ .type = NF3DIR, .ctime = ctime });
}

static void
watch_recent(struct lease_watch *watch, const struct recent_observations *recent,
	     struct ctime_range range, int64_t now)
{
	watch->overflowed |= ctime_ranges_overlap(recent->dropped, range);
	for (size_t index = 0; index < RECENT_BUCKETS; index++)
		for (size_t i = 0; i < recent->counts[index]; i++)
			if (ctime_ranges_overlap(recent->buckets[index][i].ctimes, range))
				add_watched(watch, &recent->buckets[index][i], now);
}

void
lease_watch_add_lease(struct lease_watch *watch, struct ctime_range range, int64_t now)
{
	struct lease_slot *slot;

	pthread_mutex_lock(&watch->lock);
	slot = &watch->leases[watch->newest_lease];
	if (now - slot->opened_at >= SLOT_TIME) {
		watch->newest_lease = (watch->newest_lease + 1) % LEASE_SLOTS;
		slot = &watch->leases[watch->newest_lease];
		watch->forgotten_until = slot->expires_at;
		*slot = (struct lease_slot){ .opened_at = now };
	}
	if (!ctime_range_includes(slot->range, range)) {
		watch_recent(watch, &watch->recent[0], range, now);
		watch_recent(watch, &watch->recent[1], range, now);
	}
	slot->range = ctime_range_join(slot->range, range);
	slot->expires_at = now + HONORED_FOR;
	pthread_mutex_unlock(&watch->lock);
}

/*
 * The two sets in `recent` take turns. Once all leases that could cover the older set have been
 * read, that set is emptied and takes the new observations.
 */
void
lease_watch_note_caught_up(struct lease_watch *watch, int64_t time, int64_t now)
{
	pthread_mutex_lock(&watch->lock);
	if (time > watch->filling_since + LEASE_BACKDATE) {
		struct recent_observations *recent = &watch->recent[1 - watch->filling];

		recent->dropped = (struct ctime_range){ 0 };
		memset(recent->counts, 0, sizeof(recent->counts));
		watch->filling = 1 - watch->filling;
		watch->filling_since = now;
	}
	pthread_mutex_unlock(&watch->lock);
}

bool
lease_watch_take(struct lease_watch *watch, int64_t now, struct lease_observation *due)
{
	bool found = true;

	pthread_mutex_lock(&watch->lock);
	if (watch->overflowed)
		*due = (struct lease_observation){ .kind = INVAL_ALL };
	else if (!STAILQ_EMPTY(&watch->queue) && STAILQ_FIRST(&watch->queue)->due_at <= now)
		*due = remove_first(watch);
	else
		found = false;
	watch->overflowed = false;
	pthread_mutex_unlock(&watch->lock);
	return found;
}

struct ctime_range
lease_watch_leased(struct lease_watch *watch, int64_t now)
{
	struct ctime_range range = { 0 };

	pthread_mutex_lock(&watch->lock);
	for (size_t i = 0; i < LEASE_SLOTS; i++)
		if (now < watch->leases[i].expires_at)
			range = ctime_range_join(range, watch->leases[i].range);
	pthread_mutex_unlock(&watch->lock);
	return range;
}

static struct ctime_range
join_recent(struct ctime_range range, const struct recent_observations *recent)
{
	for (size_t index = 0; index < RECENT_BUCKETS; index++)
		for (size_t i = 0; i < recent->counts[index]; i++)
			range = ctime_range_join(range, recent->buckets[index][i].ctimes);
	return ctime_range_join(range, recent->dropped);
}

struct ctime_range
lease_watch_unchecked(struct lease_watch *watch)
{
	struct ctime_range range = { 0 };

	pthread_mutex_lock(&watch->lock);
	range = join_recent(join_recent(range, &watch->recent[0]), &watch->recent[1]);
	pthread_mutex_unlock(&watch->lock);
	return range;
}
