#include "proxy/router/history.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "nfs/version.h"
#include "proxy/lib/memory.h"

#define MAGIC UINT64_C(0x4e46532b48495301) /* "NFS+HIS", and the format's version */
#define WAYS 8
#define LOCK_COUNT 256

/* The keys of a set are adjacent, so that a search reads one cache line. A key of 0 is unused. */
struct history_set_index {
	uint64_t keys[WAYS];
	int64_t ranks[WAYS]; /* the lowest is evicted first */
	int64_t max_evicted_rank;
};

struct history_object_set {
	struct history_set_index index;
	struct object_history objects[WAYS];
};

struct history_name_set {
	struct history_set_index index;
	struct name_history names[WAYS];
};

struct history_header {
	uint64_t magic, boot;
	struct incoherence incoherence[HANDLE_SLOTS];
};

_Static_assert(sizeof(struct object_history) == 168 && sizeof(struct name_history) == 96 &&
		       sizeof(struct incoherence) == 72,
	       "doc/formats.md gives the format");

struct history {
	struct history_header *header;
	struct history_object_set *object_sets;
	struct history_name_set *name_sets;
	unsigned sets;
	pthread_mutex_t locks[LOCK_COUNT];
};

size_t
history_size(unsigned sets)
{
	return sizeof(struct history_header) + sets * sizeof(struct history_object_set) +
	       sets / 2 * sizeof(struct history_name_set);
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
	history->object_sets = (struct history_object_set *)(header + 1);
	history->name_sets = (struct history_name_set *)(history->object_sets + sets);
	history->sets = sets;
	for (size_t i = 0; i < LOCK_COUNT; i++)
		pthread_mutex_init(&history->locks[i], NULL);
	return history;
}

void
history_close(struct history *history)
{
	for (size_t i = 0; i < LOCK_COUNT; i++)
		pthread_mutex_destroy(&history->locks[i]);
	free(history);
}

struct incoherence *
history_incoherence(struct history *history, uint8_t slot)
{
	return &history->header->incoherence[slot % HANDLE_SLOTS];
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

/* A cursor is the position of a key in its set. The set stays locked until unlock_set(). */
struct history_cursor {
	pthread_mutex_t *lock;
	struct history_set_index *index;
	size_t set;
	unsigned way; /* WAYS if the key is not in the set */
};

static struct history_cursor
lock_set(struct history *history, uint64_t key, bool is_name)
{
	size_t set = key % (is_name ? history->sets / 2 : history->sets);
	struct history_cursor cursor = { &history->locks[set % LOCK_COUNT],
					 is_name ? &history->name_sets[set].index
						 : &history->object_sets[set].index,
					 set, 0 };

	pthread_mutex_lock(cursor.lock);
	while (cursor.way < WAYS && cursor.index->keys[cursor.way] != key)
		cursor.way++;
	return cursor;
}

static void
unlock_set(const struct history_cursor *cursor)
{
	pthread_mutex_unlock(cursor->lock);
}

static struct object_history *
object_at(const struct history *history, const struct history_cursor *cursor)
{
	return &history->object_sets[cursor->set].objects[cursor->way];
}

static struct name_history *
name_at(const struct history *history, const struct history_cursor *cursor)
{
	return &history->name_sets[cursor->set].names[cursor->way];
}

/*
 * Picks the entry to write, evicting one if the key is new. The process may die between any two
 * stores, so the entry has no key until end_writing().
 */
static void
begin_writing(struct history_cursor *cursor)
{
	struct history_set_index *index = cursor->index;

	if (cursor->way == WAYS) {
		cursor->way = 0;
		for (unsigned way = 1; way < WAYS; way++)
			if (index->ranks[way] < index->ranks[cursor->way])
				cursor->way = way;
		if (index->ranks[cursor->way] > index->max_evicted_rank)
			index->max_evicted_rank = index->ranks[cursor->way];
	}
	index->keys[cursor->way] = 0;
	atomic_signal_fence(memory_order_seq_cst);
}

static void
end_writing(const struct history_cursor *cursor, uint64_t key, int64_t rank)
{
	cursor->index->ranks[cursor->way] = rank;
	atomic_signal_fence(memory_order_seq_cst);
	cursor->index->keys[cursor->way] = key;
}

static struct object_history
load_object(const struct history *history, const struct history_cursor *cursor)
{
	return cursor->way < WAYS ? *object_at(history, cursor) : (struct object_history){ 0 };
}

/* A recently changed object gets a rank in the future, above all that have only been read. */
static void
store_object(struct history *history, struct history_cursor *cursor,
	     const struct history_sample *sample, const struct object_history *object)
{
	int64_t rank = history_is_recent(object->changed_at, sample->now)
			       ? object->changed_at + NODE_CACHE_TTL
			       : sample->now;

	begin_writing(cursor);
	*object_at(history, cursor) = *object;
	end_writing(cursor, sample->key, rank);
}

struct object_history
history_find_object(struct history *history, uint64_t key)
{
	struct history_cursor cursor = lock_set(history, key, false);
	struct object_history object = load_object(history, &cursor);

	unlock_set(&cursor);
	return object;
}

bool
history_may_have_evicted(struct history *history, uint64_t key, int64_t now)
{
	struct history_cursor cursor = lock_set(history, key, false);
	bool evicted = cursor.index->max_evicted_rank > now;

	unlock_set(&cursor);
	return evicted;
}

static uint32_t
digest_of(uint64_t size, nfstime3 mtime, nfstime3 ctime)
{
	uint32_t words[] = { (uint32_t)size, (uint32_t)(size >> 32), mtime.seconds,
			     mtime.nseconds, ctime.seconds,          ctime.nseconds };

	return (uint32_t)XXH3_64bits(words, sizeof(words)) | 1;
}

uint32_t
history_version_digest(const fattr3 *attributes)
{
	return digest_of(attributes->size, attributes->mtime, attributes->ctime);
}

uint32_t
history_wcc_digest(const wcc_attr *before)
{
	return digest_of(before->size, before->mtime, before->ctime);
}

/* The history does not apply if the handle now belongs to another object. */
static bool
is_comparable(const struct object_history *seen, const fattr3 *attributes)
{
	return seen->attributes.type == attributes->type &&
	       seen->attributes.fileid == attributes->fileid;
}

bool
history_is_superseded(const struct object_history *seen, const fattr3 *attributes)
{
	uint32_t digest = history_version_digest(attributes);

	return is_comparable(seen, attributes) && !version_equal(&seen->attributes, attributes) &&
	       (digest == seen->superseded[0] || digest == seen->superseded[1]);
}

/* Within one tick of the NAS's clock, only a growing size shows which version is later. */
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
history_counts_removed_link(const struct object_history *seen, const fattr3 *attributes,
			    int64_t now)
{
	return seen->links_removed > 0 && history_is_recent(seen->changed_at, now) &&
	       attributes != NULL && attributes->type == NF3REG &&
	       is_comparable(seen, attributes) &&
	       attributes->nlink + seen->links_removed > seen->attributes.nlink;
}

uint64_t
history_witness(const struct object_history *seen, const fattr3 *attributes)
{
	return attributes != NULL && history_looks_older(seen, attributes) ? seen->attributes_node
									   : seen->node;
}

static void
replace_version(struct object_history *object, const struct history_sample *sample)
{
	const fattr3 *attributes = sample->attributes;

	object->may_shrink = attributes->size < object->attributes.size ||
			     (object->may_shrink &&
			      nfstime_compare(attributes->ctime, object->attributes.ctime) == 0);
	object->attributes = *attributes;
	object->node = object->attributes_node = sample->node;
	object->updated_at = sample->now;
	object->read_node = 0;
	object->links_removed = 0;
	object->outdated = object->hidden_change = object->seen_on_other_node = false;
}

/* Replies to overlapping calls arrive in any order, so only attributes show which is newer. */
static bool
sent_before_last_update(const struct object_history *object, const struct history_sample *sample)
{
	return object->updated_at >= sample->sent_at;
}

void
history_record_attributes(struct history *history, const struct history_sample *sample)
{
	struct history_cursor cursor = lock_set(history, sample->key, false);
	struct object_history object = load_object(history, &cursor);
	const fattr3 *attributes = sample->attributes;

	if (version_equal(&object.attributes, attributes)) {
		object.seen_on_other_node |= sample->node != object.node;
		if (sample->node == object.node && !sent_before_last_update(&object, sample)) {
			object.attributes_node = object.node;
			object.links_removed = 0;
			object.outdated = false;
		}
	} else if (!sent_before_last_update(&object, sample) ||
		   (!object.outdated && is_later(&object, attributes))) {
		replace_version(&object, sample);
	}
	if (sample->is_read)
		object.read_node = object.read_node == 0 || object.read_node == sample->node
					   ? sample->node
					   : SEVERAL_NODES;
	store_object(history, &cursor, sample, &object);
	unlock_set(&cursor);
}

static void
record_superseded(struct object_history *object, const struct history_sample *sample,
		  const wcc_attr *before)
{
	uint32_t known =
		object->attributes.type != 0 ? history_version_digest(&object->attributes) : 0;
	uint32_t last = before != NULL ? history_wcc_digest(before) : known;
	bool same_node = object->node == sample->node;

	object->superseded[0] = last;
	if (!same_node || object->seen_on_other_node || object->superseded[1] == 0)
		object->superseded[1] = known != 0 ? known : last;
	if ((before != NULL || same_node || object->seen_on_other_node) &&
	    sample->attributes != NULL && last != history_version_digest(sample->attributes))
		object->predecessor = last;
}

/*
 * Returns whether the change left the attributes the same, although another node may have cached
 * names, permissions or data that it has made stale.
 */
static bool
is_hidden_change(const struct object_history *object, const struct history_sample *sample,
		 const struct history_change *change)
{
	const fattr3 *after = sample->attributes;
	const wcc_attr *before = change->before;
	bool same = version_equal(&object->attributes, after) ||
		    (before != NULL && history_wcc_digest(before) == history_version_digest(after));

	return same &&
	       (object->hidden_change || change->names || change->access ||
		(change->data && object->read_node != 0 && object->read_node != sample->node));
}

static bool
is_out_of_order(const struct object_history *object, const struct history_sample *sample,
		const struct history_change *change)
{
	const fattr3 *after = sample->attributes;
	int order = nfstime_compare(after->ctime, object->attributes.ctime);

	return sent_before_last_update(object, sample) &&
	       (order < 0 || (order == 0 && change->data && after->size < object->attributes.size));
}

void
history_record_change(struct history *history, const struct history_sample *sample,
		      const struct history_change *change)
{
	struct history_cursor cursor = lock_set(history, sample->key, false);
	struct object_history object = load_object(history, &cursor);

	if (sample->attributes == NULL) {
		record_superseded(&object, sample, change->before);
		object.node = sample->node;
		object.updated_at = sample->now;
		object.links_removed += change->unlinks;
		object.outdated = true;
	} else if (!is_out_of_order(&object, sample, change)) {
		bool hidden = is_hidden_change(&object, sample, change);
		bool outdated = object.outdated && sent_before_last_update(&object, sample);

		record_superseded(&object, sample, change->before);
		replace_version(&object, sample);
		object.hidden_change = hidden;
		object.outdated = outdated;
	}
	object.may_shrink |= change->size;
	object.changed_at = sample->now;
	if (change->names)
		object.names_changed_at = sample->now;
	if (change->access)
		object.access_changed_at = sample->now;
	store_object(history, &cursor, sample, &object);
	unlock_set(&cursor);
}

void
history_record_stale_reply(struct history *history, uint64_t key, int64_t now)
{
	struct history_cursor cursor = lock_set(history, key, false);

	if (cursor.way < WAYS)
		object_at(history, &cursor)->stale_seen_at = now;
	unlock_set(&cursor);
}

struct name_history
history_find_name(struct history *history, uint64_t key)
{
	struct history_cursor cursor = lock_set(history, key, true);
	struct name_history name = { 0 };

	if (cursor.way < WAYS && name_at(history, &cursor)->handle.size <= NFS3_FHSIZE)
		name = *name_at(history, &cursor);
	unlock_set(&cursor);
	return name;
}

void
history_record_name(struct history *history, uint64_t key, const struct name_history *name)
{
	struct history_cursor cursor = lock_set(history, key, true);

	begin_writing(&cursor);
	*name_at(history, &cursor) = *name;
	end_writing(&cursor, key, name->changed_at);
	unlock_set(&cursor);
}

void
history_forget_name(struct history *history, uint64_t key, int64_t sent_at)
{
	struct history_cursor cursor = lock_set(history, key, true);

	if (cursor.way < WAYS && name_at(history, &cursor)->changed_at < sent_at) {
		begin_writing(&cursor);
		end_writing(&cursor, 0, 0);
	}
	unlock_set(&cursor);
}
