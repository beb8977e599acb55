#include "proxy/invalidation/lease.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

/*
 * A quiet fleet publishes every change. It takes a lease once the stream has had this many entries
 * or events within LOAD_PERIOD.
 */
#define BUSY_ENTRIES 16
#define BUSY_EVENTS 512
#define LOAD_PERIOD (10 * SECOND)

/* About ten hosts that write all the time add this many entries within LOAD_PERIOD. */
#define HEAVY_ENTRIES 300
#define HEAVY_FOR (10 * MINUTE)

/*
 * A lease reaches back by up to MAX_AGE, so an object that changes at least that often costs no
 * events. The first reaches back only to the changes that are still being published.
 */
#define MAX_AGE MINUTE
#define FIRST_AGE (2 * SECOND)

/* A lease reaches this far ahead, so that it covers a change whose ctime is not known yet. */
#define REACH (LEASE_TERM + MINUTE)

#define MAX_OBJECTS 65536

/*
 * A host recalls objects that have not changed for RECALL_AGE, but not within RECALL_INTERVAL of
 * any host's recall. That bounds the entries that readers add to the stream, however many they are.
 */
#define RECALL_AGE (5 * SECOND)
#define RECALL_INTERVAL SECOND

#define NEVER INT64_MAX

/* A leased_object says who holds an object. Any other host may hold one that has no such record. */
struct leased_object {
	struct hashtable_item link;
	TAILQ_ENTRY(leased_object) entry;
	uint64_t key;
	int64_t updated_at;

	bool held; /* by this host */
	bool is_file;
	bool was_recalled;
	int64_t ctime;          /* after the last change that this host knows of */
	int64_t lease_end;      /* the lowest end that the lease has had since that change */
	int64_t others_left_at; /* from then on no other host holds it; or NEVER */
};

void
lease_init(struct lease *lease, uint64_t seed)
{
	*lease = (struct lease){ .renew_margin =
					 LEASE_TERM / 2 - (int64_t)(seed % (LEASE_TERM / 6)) };
	TAILQ_INIT(&lease->by_age);
}

static uint64_t
hash_object(const struct hashtable_item *link)
{
	return ((const struct leased_object *)link)->key;
}

static uint64_t
key_of(const struct handle *handle)
{
	nfs_fh3 view = handle_view(handle);

	return handle_hash(&view);
}

static struct leased_object *
find_object(const struct lease *lease, const struct handle *handle)
{
	return (struct leased_object *)hashtable_find(&lease->objects, key_of(handle), hash_object);
}

/* Forgets the objects that were last updated before `time`, and any beyond the newest `limit`. */
static void
forget_objects(struct lease *lease, int64_t time, size_t limit)
{
	struct leased_object *object, *next;

	for (object = TAILQ_FIRST(&lease->by_age);
	     object != NULL && (object->updated_at < time || lease->objects.count > limit);
	     object = next) {
		next = TAILQ_NEXT(object, entry);
		lease->complete_since = MAX(lease->complete_since, object->updated_at);
		TAILQ_REMOVE(&lease->by_age, object, entry);
		hashtable_remove(&lease->objects, &object->link, object->key);
		free(object);
	}
}

/* Finds or adds the record of `handle`, and makes it the newest. */
static struct leased_object *
update_object(struct lease *lease, const struct handle *handle, int64_t now)
{
	struct leased_object *object = find_object(lease, handle);

	if (object != NULL) {
		TAILQ_REMOVE(&lease->by_age, object, entry);
	} else {
		forget_objects(lease, 0, MAX_OBJECTS - 1);
		object = NEW(struct leased_object);
		object->key = key_of(handle);
		object->others_left_at = NEVER;
		must(hashtable_insert(&lease->objects, &object->link, object->key, hash_object)
			     ? object
			     : NULL);
	}
	object->updated_at = now;
	TAILQ_INSERT_TAIL(&lease->by_age, object, entry);
	return object;
}

static void
note_change(const struct lease *lease, struct leased_object *object, int64_t ctime)
{
	object->ctime = ctime;
	object->lease_end = lease->range.end;
}

void
lease_clear(struct lease *lease)
{
	forget_objects(lease, 0, 0);
	hashtable_clear(&lease->objects);
	lease->expires_at = lease->caught_up_at = 0;
}

/*
 * The term counts from the previous poll, as the entry was appended after that. Holders stay
 * holders only if the new lease continues the old one without a break.
 */
void
lease_begin_entry(struct lease *lease, struct ctime_range range, int64_t now)
{
	struct leased_object *object;

	if (ctime_range_is_empty(range)) {
		if (++lease->entries_since >= LEASE_MAX_ENTRIES)
			lease->expires_at = 0;
		return;
	}
	if (now < lease->expires_at && ctime_ranges_overlap(lease->range, range)) {
		range.first = MAX(range.first, lease->range.first);
		if (range.end < lease->range.end)
			TAILQ_FOREACH(object, &lease->by_age, entry)
				object->lease_end = MIN(object->lease_end, range.end);
	} else {
		TAILQ_FOREACH(object, &lease->by_age, entry)
			object->held = false;
		lease->began_at = now;
	}
	lease->range = range;
	lease->expires_at = lease->caught_up_at != 0 ? lease->caught_up_at + LEASE_TERM : 0;
	lease->read_at = now;
	lease->entries_since = 0;
	lease->renewable_until = now + REACH;
}

bool
lease_note_event(struct lease *lease, const struct inval_event *event, bool own, int64_t now)
{
	struct leased_object *object;

	if (event->ctime == 0 && !event->is_recall)
		return !own;
	object = update_object(lease, &event->object, now);
	if (event->is_recall) {
		lease->recalled_at = now;
		object->was_recalled = true;
	}
	object->held = !event->is_recall && (own || !event->is_file);
	object->is_file = event->is_file;
	note_change(lease, object, event->ctime);
	if (event->is_recall || (own && event->is_file)) {
		object->others_left_at = MIN(object->others_left_at, now + LEASE_MAX_LAG);
		return false;
	}
	object->others_left_at = NEVER;
	return true;
}

void
lease_end_entry(struct lease *lease, uint64_t id_time, size_t event_count)
{
	if (id_time - lease->period_start >= LOAD_PERIOD / MILLISECOND) {
		lease->period_start = id_time;
		lease->period_entries = lease->period_events = 0;
	}
	lease->period_entries += event_count > 0;
	lease->period_events += event_count;
	if (lease->caught_up_at == 0)
		return;
	if (lease->period_entries >= BUSY_ENTRIES || lease->period_events >= BUSY_EVENTS)
		lease->busy_until = lease->caught_up_at + LOAD_PERIOD;
	if (lease->period_entries >= HEAVY_ENTRIES)
		lease->heavy_until = lease->caught_up_at + HEAVY_FOR;
}

void
lease_note_caught_up(struct lease *lease, int64_t time)
{
	if (lease->caught_up_at == 0)
		lease->complete_since = MAX(lease->complete_since, time);
	lease->caught_up_at = time;
	forget_objects(lease, time - MAX_AGE - LEASE_TERM, MAX_OBJECTS);
}

void
lease_note_earlier(struct lease *lease, struct ctime_range range, int64_t now)
{
	if (!ctime_range_is_empty(lease->range))
		return;
	lease->range = range;
	lease->renewable_until = now + LEASE_TERM;
}

static bool
may_act(const struct lease *lease, int64_t now)
{
	return lease->enabled && lease->caught_up_at != 0 &&
	       now - lease->caught_up_at <= LEASE_MAX_LAG;
}

bool
lease_in_force(const struct lease *lease, int64_t now)
{
	return may_act(lease, now) && now < lease->expires_at;
}

bool
lease_is_wanted(const struct lease *lease, int64_t now)
{
	return lease->enabled && now < MAX(lease->busy_until, lease->renewable_until);
}

bool
lease_should_be_enabled(const struct lease *lease, int64_t now)
{
	return !lease->enabled && now < lease->heavy_until;
}

/* Another host may have changed the new object already, and its event then counts. */
static void
note_creation(struct lease *lease, const struct inval_event *event, int64_t now)
{
	struct leased_object *object;

	if (!lease_in_force(lease, now) ||
	    event->created_at <= MAX(lease->complete_since, lease->began_at - LEASE_BACKDATE) ||
	    !ctime_range_has(lease->range, event->ctime) ||
	    find_object(lease, &event->object) != NULL)
		return;
	object = update_object(lease, &event->object, now);
	object->held = true;
	object->is_file = event->is_file;
	note_change(lease, object, event->ctime);
	object->others_left_at = 0;
}

/*
 * Other hosts may trust a version that was beyond the lease's end, even if a renewal has reached it
 * since. The renaming of a directory also concerns what lies below it, which may be of any age.
 */
static bool
is_covered(const struct lease *lease, const struct leased_object *object,
	   const struct inval_event *event)
{
	struct ctime_range range = { lease->range.first, object->lease_end };

	return event->may_withhold && (event->kind != INVAL_MOVED || object->is_file) &&
	       ctime_range_has(range, object->ctime) && ctime_range_includes(range, event->changed);
}

static bool
may_recall(const struct lease *lease, int64_t now)
{
	return lease_in_force(lease, now) && now - lease->recalled_at >= RECALL_INTERVAL;
}

/*
 * A file that has changed since its recall is probably a log. If a host that reads a thousand logs
 * recalled them after each line, every line would be published.
 */
static bool
is_worth_recalling(const struct leased_object *object)
{
	return object == NULL ||
	       (object->others_left_at == NEVER && !(object->is_file && object->was_recalled));
}

bool
lease_withholds(struct lease *lease, const struct inval_event *event, int64_t now)
{
	struct leased_object *object = find_object(lease, &event->object);

	if (event->created_at != 0) {
		note_creation(lease, event, now);
		return true;
	}
	if (event->is_recall)
		return !may_recall(lease, now) || !is_worth_recalling(object);
	if (object == NULL || !object->held)
		return false;
	object->held = lease_in_force(lease, now) && is_covered(lease, object, event);
	if (!object->held)
		return false;
	if (event->ctime != 0)
		note_change(lease, update_object(lease, &event->object, now), event->ctime);
	lease->withheld++;
	lease->withheld_at = now;
	return true;
}

struct ctime_range
lease_propose(const struct lease *lease, int64_t ctime, int64_t now)
{
	bool due = now >= lease->expires_at - lease->renew_margin ||
		   lease->entries_since >= LEASE_MAX_ENTRIES / 2;

	if (!may_act(lease, now) || !lease_is_wanted(lease, now) || !due || ctime <= MAX_AGE)
		return (struct ctime_range){ 0 };
	if (ctime_range_has(lease->range, ctime))
		return (struct ctime_range){ MAX(lease->range.first, ctime - MAX_AGE),
					     ctime + REACH };
	if (now >= lease->expires_at && now < lease->busy_until)
		return (struct ctime_range){ ctime - FIRST_AGE, ctime + REACH };
	return (struct ctime_range){ 0 };
}

bool
lease_excludes_others(const struct lease *lease, const struct handle *handle, int64_t since)
{
	const struct leased_object *object = find_object(lease, handle);

	return object != NULL && object->others_left_at <= since;
}

/* The NAS's time is estimated from the lease, which was made to end REACH after a recent ctime. */
bool
lease_wants_recall(const struct lease *lease, int64_t ctime, int64_t now)
{
	int64_t nas_now = lease->range.end - REACH + (now - lease->read_at);

	return may_recall(lease, now) && nas_now - ctime >= RECALL_AGE;
}
