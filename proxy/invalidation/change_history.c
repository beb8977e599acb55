#include "proxy/invalidation/change_history_feed.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "metacache/hashtable.h"
#include "nfs/byteorder.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* Beyond these limits, the history's beginning moves forward. */
#define MAX_OBJECTS 65536
#define MAX_LEASES 4096

/* Objects share these slots. A collision makes an object count as changed for a moment. */
#define OWN_SLOTS 4096

/* A host that has not caught up for this long gives no answers. */
#define MAX_LAG SECOND

struct changed_object {
	struct hashtable_item link;
	TAILQ_ENTRY(changed_object) entry;
	uint64_t key;
	struct stream_pos position; /* of its latest event */
};

struct past_lease {
	struct stream_pos position;
	int64_t first_ctime;
};

struct change_history {
	struct lease_watch *watch;
	pthread_mutex_t lock;

	/* The history knows the entries after `first`, up to and including `last`. */
	struct stream_pos first, last;
	bool first_is_final; /* no earlier entry may be added */

	/* These are from the latest poll that caught up. */
	int64_t caught_up_at;
	struct stream_pos caught_up_with;
	struct ctime_range leased;

	struct hashtable objects;
	TAILQ_HEAD(, changed_object) by_position;

	/*
	 * These are in ascending order of both `position` and `first_ctime`. A lease is left out if
	 * a later one covers the same or earlier ctimes.
	 */
	struct past_lease leases[MAX_LEASES];
	size_t lease_count;

	/* When this host last changed an object, or a whole tree. */
	_Atomic int64_t own_changes[OWN_SLOTS], own_tree_change;
	int64_t own_time;
};

struct change_history *
change_history_new(struct lease_watch *watch)
{
	struct change_history *history = NEW(struct change_history);

	history->watch = watch;
	pthread_mutex_init(&history->lock, NULL);
	TAILQ_INIT(&history->by_position);
	return history;
}

static uint64_t
hash_object(const struct hashtable_item *link)
{
	return ((const struct changed_object *)link)->key;
}

static uint64_t
key_of(const struct inval_event *event)
{
	nfs_fh3 object = handle_view(&event->object);

	return handle_hash(&object);
}

static struct changed_object *
find_object(const struct change_history *history, uint64_t key)
{
	return (struct changed_object *)hashtable_find(&history->objects, key, hash_object);
}

/* The caller links the result into `by_position`. */
static struct changed_object *
add_object(struct change_history *history, uint64_t key, struct stream_pos position)
{
	struct changed_object *object = NEW(struct changed_object);

	object->key = key;
	object->position = position;
	must(hashtable_insert(&history->objects, &object->link, key, hash_object) ? object : NULL);
	return object;
}

/* Returns the index of the first lease after `position`, or `lease_count`. */
static size_t
find_lease_after(const struct change_history *history, struct stream_pos position)
{
	size_t low = 0, high = history->lease_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (stream_pos_before(position, history->leases[middle].position))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Moves the beginning forward to `position`. */
static void
forget_up_to(struct change_history *history, struct stream_pos position)
{
	size_t expired = find_lease_after(history, position);
	struct changed_object *object, *next;

	for (object = TAILQ_FIRST(&history->by_position);
	     object != NULL && !stream_pos_before(position, object->position); object = next) {
		next = TAILQ_NEXT(object, entry);
		TAILQ_REMOVE(&history->by_position, object, entry);
		hashtable_remove(&history->objects, &object->link, object->key);
		free(object);
	}
	history->lease_count -= expired;
	memmove(history->leases, history->leases + expired,
		history->lease_count * sizeof(*history->leases));
	history->first = position;
	history->first_is_final = true;
}

void
change_history_free(struct change_history *history)
{
	forget_up_to(history, history->last);
	hashtable_clear(&history->objects);
	pthread_mutex_destroy(&history->lock);
	free(history);
}

void
change_history_restart(struct change_history *history, struct stream_pos position)
{
	pthread_mutex_lock(&history->lock);
	forget_up_to(history, history->last);
	history->first = history->last = position;
	history->first_is_final = false;
	history->caught_up_at = 0;
	pthread_mutex_unlock(&history->lock);
}

/* The history does not know where an object lies, so such an event concerns all objects. */
static bool
concerns_many(const struct inval_event *event)
{
	return event->kind == INVAL_FILES || event->kind == INVAL_TREE || event->kind == INVAL_ALL;
}

static void
append_lease(struct change_history *history, struct past_lease lease)
{
	while (history->lease_count > 0 &&
	       history->leases[history->lease_count - 1].first_ctime >= lease.first_ctime)
		history->lease_count--;
	if (history->lease_count == MAX_LEASES)
		forget_up_to(history, history->leases[0].position);
	history->leases[history->lease_count++] = lease;
}

static void
append_object(struct change_history *history, uint64_t key, struct stream_pos position)
{
	struct changed_object *object = find_object(history, key);

	if (object != NULL)
		TAILQ_REMOVE(&history->by_position, object, entry);
	else
		object = add_object(history, key, position);
	object->position = position;
	TAILQ_INSERT_TAIL(&history->by_position, object, entry);
	if (history->objects.count > MAX_OBJECTS)
		forget_up_to(history, TAILQ_FIRST(&history->by_position)->position);
}

void
change_history_append(struct change_history *history, struct stream_pos position,
		      struct inval_batch_reader reader)
{
	struct inval_event event;
	bool many = false;

	pthread_mutex_lock(&history->lock);
	history->last = position;
	if (!ctime_range_is_empty(reader.lease))
		append_lease(history, (struct past_lease){ position, reader.lease.first });
	while (!many && inval_batch_next(&reader, &event)) {
		many = concerns_many(&event);
		if (!event.is_recall)
			append_object(history, key_of(&event), position);
	}
	if (many || reader.failed)
		forget_up_to(history, position);
	pthread_mutex_unlock(&history->lock);
}

/* Returns false if the history cannot reach to before this entry. */
static bool
prepend_entry(struct change_history *history, struct stream_pos position,
	      struct inval_batch_reader reader)
{
	struct past_lease *leases = history->leases;
	struct inval_event event;

	if (!ctime_range_is_empty(reader.lease) &&
	    (history->lease_count == 0 || reader.lease.first < leases[0].first_ctime)) {
		if (history->lease_count == MAX_LEASES)
			return false;
		memmove(leases + 1, leases, history->lease_count++ * sizeof(*leases));
		leases[0] = (struct past_lease){ position, reader.lease.first };
	}
	while (inval_batch_next(&reader, &event)) {
		struct changed_object *object;

		if (concerns_many(&event) || history->objects.count == MAX_OBJECTS)
			return false;
		if (event.is_recall || find_object(history, key_of(&event)) != NULL)
			continue;
		object = add_object(history, key_of(&event), position);
		TAILQ_INSERT_HEAD(&history->by_position, object, entry);
	}
	return !reader.failed;
}

bool
change_history_prepend(struct change_history *history, struct stream_pos position,
		       struct inval_batch_reader reader)
{
	bool wants_more;

	pthread_mutex_lock(&history->lock);
	if (!history->first_is_final) {
		history->first = position;
		history->first_is_final = !prepend_entry(history, position, reader);
	}
	wants_more = !history->first_is_final;
	pthread_mutex_unlock(&history->lock);
	return wants_more;
}

void
change_history_note_caught_up(struct change_history *history, int64_t time,
			      struct ctime_range leased, int64_t own_time)
{
	pthread_mutex_lock(&history->lock);
	history->caught_up_at = time;
	history->caught_up_with = history->last;
	history->leased = leased;
	history->own_time = own_time;
	pthread_mutex_unlock(&history->lock);
}

void
change_history_note_own(struct change_history *history, const struct inval_event *event,
			int64_t now)
{
	_Atomic int64_t *slot = concerns_many(event)
					? &history->own_tree_change
					: &history->own_changes[key_of(event) % OWN_SLOTS];
	int64_t known = *slot;

	while (known < now && !atomic_compare_exchange_weak(slot, &known, now))
		continue;
}

static bool
is_caught_up(const struct change_history *history)
{
	return history->caught_up_at != 0 && clock_now() - history->caught_up_at <= MAX_LAG;
}

bool
change_history_mark(struct change_history *history, struct change_mark *mark)
{
	void *at = mark->bytes;
	bool caught_up;

	pthread_mutex_lock(&history->lock);
	caught_up = is_caught_up(history);
	at = put_be64(at, history->caught_up_with.time);
	at = put_be64(at, history->caught_up_with.sequence);
	at = put_be64(at, (uint64_t)history->leased.first);
	put_be64(at, (uint64_t)history->leased.end);
	pthread_mutex_unlock(&history->lock);
	return caught_up;
}

static bool
has_changed(const struct change_history *history, struct stream_pos since, uint64_t key,
	    int64_t ctime)
{
	const struct changed_object *object = find_object(history, key);
	size_t lease = find_lease_after(history, since);
	int64_t own_change = history->own_changes[key % OWN_SLOTS];

	return (object != NULL && stream_pos_before(since, object->position)) ||
	       (lease < history->lease_count && ctime >= history->leases[lease].first_ctime) ||
	       MAX(own_change, history->own_tree_change) > history->own_time;
}

bool
change_history_unchanged(struct change_history *history, const struct change_mark *mark,
			 const nfs_fh3 *object, nfstime3 ctime)
{
	struct stream_pos since = { .time = get_be64(mark->bytes),
				    .sequence = get_be64(mark->bytes + 8) };
	struct ctime_range leased = { (int64_t)get_be64(mark->bytes + 16),
				      (int64_t)get_be64(mark->bytes + 24) };
	uint64_t key = handle_hash(object);
	bool unchanged;

	if (ctime_range_has(leased, nfstime_nanoseconds(ctime)))
		return false;
	pthread_mutex_lock(&history->lock);
	unchanged = is_caught_up(history) && !stream_pos_before(since, history->first) &&
		    !stream_pos_before(history->last, since) &&
		    !has_changed(history, since, key, nfstime_nanoseconds(ctime));
	pthread_mutex_unlock(&history->lock);
	if (unchanged)
		lease_watch_note_import(history->watch, object, ctime, clock_now());
	return unchanged;
}
