#include "proxy/router/history.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "metacache/policy.h"
#include "proxy/base/memory.h"

#define MAGIC UINT64_C(0x4e46532b48495301) /* NFS+HIS, and the format's version */
#define WAYS 8
#define LOCKS 256

/* The keys of a set lie together, so that a search reads one cache line. A key of 0 is vacant. */
struct set_index {
	uint64_t keys[WAYS];
	int64_t ranks[WAYS]; /* the lowest is dropped first */
	int64_t dropped_rank;
};

struct object_set {
	struct set_index index;
	struct object_history objects[WAYS];
};

struct name_set {
	struct set_index index;
	struct name_history names[WAYS];
};

struct history_header {
	uint64_t magic, boot;
	struct incoherence findings[HANDLE_SLOTS];
};

_Static_assert(sizeof(struct object_history) == 168 && sizeof(struct name_history) == 96 &&
		       sizeof(struct incoherence) == 72,
	       "doc/routing.md gives the format");

struct history {
	struct history_header *header;
	struct object_set *object_sets;
	struct name_set *name_sets;
	unsigned sets;
	pthread_mutex_t locks[LOCKS];
};

size_t
history_size(unsigned sets)
{
	return sizeof(struct history_header) + sets * sizeof(struct object_set) +
	       sets / 2 * sizeof(struct name_set);
}

struct history *
history_open(void *memory, unsigned sets, uint64_t boot)
{
	struct history *history = NEW(struct history);
	struct history_header *header = memory;

	if (header->magic != 0 && (header->magic != MAGIC || header->boot != boot))
		memset(memory, 0, history_size(sets));
	header->magic = MAGIC;
	header->boot = boot;
	history->header = header;
	history->object_sets = (struct object_set *)(header + 1);
	history->name_sets = (struct name_set *)(history->object_sets + sets);
	history->sets = sets;
	for (size_t i = 0; i < LOCKS; i++)
		pthread_mutex_init(&history->locks[i], NULL);
	return history;
}

void
history_close(struct history *history)
{
	for (size_t i = 0; i < LOCKS; i++)
		pthread_mutex_destroy(&history->locks[i]);
	free(history);
}

struct incoherence *
history_incoherence(struct history *history, uint8_t slot)
{
	return &history->header->findings[slot % HANDLE_SLOTS];
}

uint64_t
history_object_key(uint32_t export, const nfs_fh3 *handle)
{
	uint64_t key = XXH3_64bits_withSeed(handle->data.data_val, handle->data.data_len, export);

	return key != 0 ? key : 1;
}

uint64_t
history_name_key(uint32_t export, const diropargs3 *name)
{
	uint64_t key = XXH3_64bits_withSeed(name->name, strlen(name->name),
					    history_object_key(export, &name->dir));

	return key != 0 ? key : 1;
}

/* A key's place in its set, which is locked until unlock_place(). */
struct place {
	pthread_mutex_t *lock;
	struct set_index *index;
	size_t set;
	unsigned way; /* WAYS if the key is not there */
};

static struct place
lock_place(struct history *history, uint64_t key, bool of_name)
{
	size_t set = key % (of_name ? history->sets / 2 : history->sets);
	struct place place = { &history->locks[set % LOCKS],
			       of_name ? &history->name_sets[set].index
				       : &history->object_sets[set].index,
			       set, 0 };

	pthread_mutex_lock(place.lock);
	while (place.way < WAYS && place.index->keys[place.way] != key)
		place.way++;
	return place;
}

static void
unlock_place(const struct place *place)
{
	pthread_mutex_unlock(place->lock);
}

static struct object_history *
object_at(const struct history *history, const struct place *place)
{
	return &history->object_sets[place->set].objects[place->way];
}

static struct name_history *
name_at(const struct history *history, const struct place *place)
{
	return &history->name_sets[place->set].names[place->way];
}

/* The process may die at any store, so an entry has no key while it is being written. */
static void
begin_writing(struct place *place)
{
	struct set_index *index = place->index;

	if (place->way == WAYS) {
		place->way = 0;
		for (unsigned way = 1; way < WAYS; way++)
			if (index->ranks[way] < index->ranks[place->way])
				place->way = way;
		if (index->ranks[place->way] > index->dropped_rank)
			index->dropped_rank = index->ranks[place->way];
	}
	index->keys[place->way] = 0;
	atomic_signal_fence(memory_order_seq_cst);
}

static void
end_writing(const struct place *place, uint64_t key, int64_t rank)
{
	place->index->ranks[place->way] = rank;
	atomic_signal_fence(memory_order_seq_cst);
	place->index->keys[place->way] = key;
}

static struct object_history
load_object(const struct history *history, const struct place *place)
{
	return place->way < WAYS ? *object_at(history, place) : (struct object_history){ 0 };
}

/* A recent change ranks in the future, above all that has only been read. */
static void
store_object(struct history *history, struct place *place, const struct observation *observation,
	     const struct object_history *object)
{
	int64_t rank = is_recent(object->changed_at, observation->now)
			       ? object->changed_at + NODE_CACHE_LIFETIME
			       : observation->now;

	begin_writing(place);
	*object_at(history, place) = *object;
	end_writing(place, observation->key, rank);
}

struct object_history
history_find_object(struct history *history, uint64_t key)
{
	struct place place = lock_place(history, key, false);
	struct object_history object = load_object(history, &place);

	unlock_place(&place);
	return object;
}

bool
history_may_have_dropped(struct history *history, uint64_t key, int64_t now)
{
	struct place place = lock_place(history, key, false);
	bool dropped = place.index->dropped_rank > now;

	unlock_place(&place);
	return dropped;
}

static uint32_t
digest_of(uint64_t size, nfstime3 mtime, nfstime3 ctime)
{
	uint32_t words[] = { (uint32_t)size, (uint32_t)(size >> 32), mtime.seconds,
			     mtime.nseconds, ctime.seconds,          ctime.nseconds };

	return (uint32_t)XXH3_64bits(words, sizeof(words)) | 1;
}

uint32_t
version_digest(const fattr3 *attributes)
{
	return digest_of(attributes->size, attributes->mtime, attributes->ctime);
}

uint32_t
wcc_digest(const wcc_attr *before)
{
	return digest_of(before->size, before->mtime, before->ctime);
}

/* A handle that has come to name another object has no history. */
static bool
is_comparable(const struct object_history *seen, const fattr3 *attributes)
{
	return seen->attributes.type == attributes->type &&
	       seen->attributes.fileid == attributes->fileid;
}

bool
history_is_superseded(const struct object_history *seen, const fattr3 *attributes)
{
	uint32_t digest = version_digest(attributes);

	return is_comparable(seen, attributes) && !version_equal(&seen->attributes, attributes) &&
	       (digest == seen->superseded[0] || digest == seen->superseded[1]);
}

/* Within one tick of the NAS's clock, only a file that grows shows which version is the later. */
static bool
is_later(const struct object_history *seen, const fattr3 *attributes)
{
	int order = nfstime_compare(attributes->ctime, seen->attributes.ctime);

	return order > 0 ||
	       (order == 0 && !seen->may_shrink && attributes->size > seen->attributes.size);
}

bool
history_looks_older(const struct object_history *seen, const fattr3 *attributes)
{
	return is_comparable(seen, attributes) && !version_equal(&seen->attributes, attributes) &&
	       (!is_later(seen, attributes) || history_is_superseded(seen, attributes));
}

bool
history_has_lost_link(const struct object_history *seen, const fattr3 *attributes, int64_t now)
{
	return seen->links_lost > 0 && is_recent(seen->changed_at, now) && attributes != NULL &&
	       attributes->type == NF3REG && is_comparable(seen, attributes) &&
	       attributes->nlink + seen->links_lost > seen->attributes.nlink;
}

uint64_t
history_witness(const struct object_history *seen, const fattr3 *attributes)
{
	return attributes != NULL && history_looks_older(seen, attributes) ? seen->source
									   : seen->node;
}

static void
replace_version(struct object_history *object, const struct observation *observation)
{
	const fattr3 *attributes = observation->attributes;

	object->may_shrink = attributes->size < object->attributes.size ||
			     (object->may_shrink &&
			      nfstime_compare(attributes->ctime, object->attributes.ctime) == 0);
	object->attributes = *attributes;
	object->node = object->source = observation->node;
	object->noted_at = observation->now;
	object->reader = 0;
	object->links_lost = 0;
	object->outdated = object->unmarked = object->seen_shared = false;
}

/* The replies to calls that overlap come in any order, and only their attributes tell which. */
static bool
overlaps(const struct object_history *object, const struct observation *observation)
{
	return object->noted_at >= observation->sent_at;
}

void
history_note_attributes(struct history *history, const struct observation *observation)
{
	struct place place = lock_place(history, observation->key, false);
	struct object_history object = load_object(history, &place);
	const fattr3 *attributes = observation->attributes;

	if (version_equal(&object.attributes, attributes)) {
		object.seen_shared |= observation->node != object.node;
		if (observation->node == object.node && !overlaps(&object, observation)) {
			object.source = object.node;
			object.links_lost = 0;
			object.outdated = false;
		}
	} else if (!overlaps(&object, observation) ||
		   (!object.outdated && is_later(&object, attributes))) {
		replace_version(&object, observation);
	}
	if (observation->has_data)
		object.reader = object.reader == 0 || object.reader == observation->node
					? observation->node
					: SEVERAL_NODES;
	store_object(history, &place, observation, &object);
	unlock_place(&place);
}

static void
note_replaced(struct object_history *object, const struct observation *observation,
	      const wcc_attr *before)
{
	uint32_t known = object->attributes.type != 0 ? version_digest(&object->attributes) : 0;
	uint32_t last = before != NULL ? wcc_digest(before) : known;
	bool same_node = object->node == observation->node;

	object->superseded[0] = last;
	if (!same_node || object->seen_shared || object->superseded[1] == 0)
		object->superseded[1] = known != 0 ? known : last;
	if ((before != NULL || same_node || object->seen_shared) &&
	    observation->attributes != NULL && last != version_digest(observation->attributes))
		object->predecessor = last;
}

/* Whether another node may have cached entries or data that the attributes now fail to outdate. */
static bool
is_unmarked(const struct object_history *object, const struct observation *observation,
	    const struct change *change)
{
	const fattr3 *after = observation->attributes;
	const wcc_attr *before = change->before;
	bool same = version_equal(&object->attributes, after) ||
		    (before != NULL && wcc_digest(before) == version_digest(after));

	return same &&
	       (object->unmarked || change->names || change->access ||
		(change->data && object->reader != 0 && object->reader != observation->node));
}

static bool
is_overtaken(const struct object_history *object, const struct observation *observation,
	     const struct change *change)
{
	const fattr3 *after = observation->attributes;
	int order = nfstime_compare(after->ctime, object->attributes.ctime);

	return overlaps(object, observation) &&
	       (order < 0 || (order == 0 && change->data && after->size < object->attributes.size));
}

void
history_note_change(struct history *history, const struct observation *observation,
		    const struct change *change)
{
	struct place place = lock_place(history, observation->key, false);
	struct object_history object = load_object(history, &place);

	if (observation->attributes == NULL) {
		note_replaced(&object, observation, change->before);
		object.node = observation->node;
		object.noted_at = observation->now;
		object.links_lost += change->unlinks;
		object.outdated = true;
	} else if (!is_overtaken(&object, observation, change)) {
		bool unmarked = is_unmarked(&object, observation, change);
		bool outdated = object.outdated && overlaps(&object, observation);

		note_replaced(&object, observation, change->before);
		replace_version(&object, observation);
		object.unmarked = unmarked;
		object.outdated = outdated;
	}
	object.may_shrink |= change->size;
	object.changed_at = observation->now;
	if (change->names)
		object.names_changed_at = observation->now;
	if (change->access)
		object.access_changed_at = observation->now;
	store_object(history, &place, observation, &object);
	unlock_place(&place);
}

void
history_note_doubt(struct history *history, uint64_t key, int64_t now)
{
	struct place place = lock_place(history, key, false);

	if (place.way < WAYS)
		object_at(history, &place)->doubted_at = now;
	unlock_place(&place);
}

struct name_history
history_find_name(struct history *history, uint64_t key)
{
	struct place place = lock_place(history, key, true);
	struct name_history name = { 0 };

	if (place.way < WAYS && name_at(history, &place)->handle.size <= NFS3_FHSIZE)
		name = *name_at(history, &place);
	unlock_place(&place);
	return name;
}

void
history_note_name(struct history *history, uint64_t key, const struct name_history *name)
{
	struct place place = lock_place(history, key, true);

	begin_writing(&place);
	*name_at(history, &place) = *name;
	end_writing(&place, key, name->changed_at);
	unlock_place(&place);
}

void
history_forget_name(struct history *history, uint64_t key, int64_t sent_at)
{
	struct place place = lock_place(history, key, true);

	if (place.way < WAYS && name_at(history, &place)->changed_at < sent_at) {
		begin_writing(&place);
		end_writing(&place, 0, 0);
	}
	unlock_place(&place);
}
