#include "proxy/blocks/block_evict.h"

#include <sys/param.h>

/* A search ends after this many candidates in a row could not be evicted. */
#define IDLE_MAX_TRIES 8
#define FORCED_MAX_TRIES 16384
#define QUOTA_MAX_TRIES 64

/*
 * One request frees at most this much more than it needs. If a quota has been lowered,
 * sweep_apply_rules() frees the rest.
 */
#define QUOTA_EXCESS (16 * BLOCK_SIZE)

/* While all resident data is pinned, searches for room for the index are this far apart. */
#define INDEX_FULL_RETRY MSEC32_SECOND

/* A transient copy stays this long after it was read, for other readers that are close behind. */
#define CONSUMED_TTL (2 * MSEC32_SECOND)

/* This bounds the time that block_evict_expired() takes from the main thread. */
#define MAX_EXPIRED_PER_TICK 8192

bool
block_evict_allowed(const struct locked_shard *locked, const struct extent *extent,
		    struct space_request space, enum config_tier tier, bool lenient, msec32_t now)
{
	const struct block_index *index = locked->index;
	const struct cached_file *file = locked->file;
	const struct reuse_group *new_group = &index->groups[space.group];
	struct reuse_candidate candidate = { &index->groups[file->label.group],
					     msec32_since(extent->used_at, now),
					     file->datasets != 0 };

	if (file_is_discarded(file) || (extent->written && !space.spares_written))
		return true;
	if (file_is_protected(locked) && (tier != TIER_MEMORY || !extent_is_on_disk(extent)))
		return false;
	if (space.evict != EVICT_IDLE)
		return space.evict == EVICT_UNPROTECTED;
	if (lenient && candidate.group->reusing)
		candidate.idle = MIN(candidate.idle, UINT32_MAX / 2) * 2;
	return reuse_is_idle(new_group, candidate, now) ||
	       reuse_exceeds_share(new_group, candidate.group, tier,
				   tier == TIER_ANY ? index->accounts[space.account].cached
						    : index->cached[tier]);
}

/*
 * Rotates the first copy of a list to its end, and locks that copy's shard. Returns false, with
 * nothing locked, if the list is empty or the copy has been in it for less than `age`. The shard
 * cannot be locked under lists_lock, so the copy may be gone by then; cursor->extent is then NULL.
 */
static bool
lock_first_copy(struct block_index *index, enum copy_state state, uint32_t age, msec32_t now,
		struct locked_shard *locked, struct extent_cursor *cursor)
{
	struct mem_copy_queue *list = &index->lists[state];
	uint64_t file = 0, offset = 0;
	struct mem_copy *copy;
	bool due;

	pthread_mutex_lock(&index->lists_lock);
	copy = TAILQ_FIRST(list);
	due = copy != NULL && msec32_since(copy->since, now) >= age;
	if (due) {
		file = copy->file;
		offset = copy->offset;
		TAILQ_REMOVE(list, copy, entry);
		TAILQ_INSERT_TAIL(list, copy, entry);
	}
	pthread_mutex_unlock(&index->lists_lock);
	if (!due)
		return false;
	*locked = index_lock_file(index, file);
	if (!index_seek_copy(locked, offset, copy, cursor) || copy->state != state)
		cursor->extent = NULL;
	return true;
}

static void
drop_copy(struct locked_shard *locked, struct extent_cursor cursor)
{
	index_begin_update(locked, cursor.extent);
	index_drop_copy(locked, cursor.extent);
	index_end_update(locked, cursor, 0);
}

static bool
drop_first_copy(struct block_index *index, enum copy_state state, uint32_t age, msec32_t now)
{
	struct extent_cursor cursor;
	struct locked_shard locked;

	if (!lock_first_copy(index, state, age, now, &locked, &cursor))
		return false;
	if (cursor.extent != NULL)
		drop_copy(&locked, cursor);
	index_unlock_file(&locked);
	return true;
}

/* Evicts resident copies until they and the index fit into `limit`, or returns false. */
static bool
shrink_to(struct block_index *index, struct space_request space, uint64_t limit, msec32_t now)
{
	size_t max_tries = space.evict == EVICT_IDLE ? IDLE_MAX_TRIES : 0, failures = 0;
	struct extent_cursor cursor;
	struct locked_shard locked;

	while (index->bytes + index->resident > limit && index->written > 0 &&
	       !space.spares_written && drop_first_copy(index, COPY_WRITTEN, 0, now))
		continue;
	if (index->bytes + index->resident <= limit)
		return true;
	if (space.evict == EVICT_UNPROTECTED) {
		pthread_mutex_lock(&index->lists_lock);
		max_tries = MIN(index->list_sizes[COPY_RESIDENT], FORCED_MAX_TRIES);
		pthread_mutex_unlock(&index->lists_lock);
	}
	while (index->bytes + index->resident > limit) {
		if (failures++ == max_tries ||
		    !lock_first_copy(index, COPY_RESIDENT, 0, now, &locked, &cursor))
			return false;
		if (cursor.extent != NULL && !cursor.extent->copy->writing &&
		    block_evict_allowed(&locked, cursor.extent, space, TIER_MEMORY, false, now)) {
			drop_copy(&locked, cursor);
			failures = 0;
		}
		index_unlock_file(&locked);
	}
	return true;
}

/* The margin keeps the index entries of transient copies from evicting resident data. */
uint64_t
block_evict_resident_limit(const struct block_index *index)
{
	return index->memory_limit - index->memory_limit / 128;
}

/* Written data may use half of the margin that block_evict_resident_limit() leaves. */
bool
block_evict_index_takes_written(const struct block_index *index)
{
	return index->bytes + index->resident <
	       index->memory_limit - index->memory_limit / 256 + index->written;
}

uint64_t
block_evict_index_limit(const struct block_index *index)
{
	return index->memory_limit - index->memory_limit / 8;
}

bool
block_evict_reserve_memory(struct block_index *index, struct space_request space, uint32_t cost,
			   msec32_t now)
{
	uint64_t limit = block_evict_resident_limit(index);

	if (index->bytes + cost > limit)
		return false;
	/* This loops because another thread may take the room that shrink_to() has made. */
	while (shrink_to(index, space, limit - cost, now)) {
		if ((index->resident += cost) + index->bytes <= limit)
			return true;
		index->resident -= cost;
	}
	return false;
}

bool
block_evict_for_index(struct block_index *index, msec32_t now)
{
	msec32_t full_at = index->full_at;

	if (index->bytes + index->resident > index->memory_limit && full_at != 0 &&
	    msec32_since(full_at, now) < INDEX_FULL_RETRY)
		return false;
	if (shrink_to(index, (struct space_request){ .evict = EVICT_UNPROTECTED },
		      index->memory_limit, now))
		return index->bytes < block_evict_index_limit(index);
	index->full_at = now;
	return false;
}

bool
block_evict_index_is_full(const struct block_index *index, msec32_t now)
{
	msec32_t full_at = index->full_at;

	return index->bytes >= block_evict_index_limit(index) ||
	       (full_at != 0 && msec32_since(full_at, now) < MSEC32_MINUTE);
}

struct quota_search {
	struct space_request space;
	msec32_t now;
	bool found;
	uint64_t allowance; /* bytes that the search may still free */
};

static bool
is_over_quota(const struct quota_account *account)
{
	return account->cached + account->reserved > account->quota;
}

static bool
should_evict_for_quota(struct locked_shard *locked, struct extent *extent, void *context)
{
	struct quota_search *search = context;
	bool evict =
		search->allowance > 0 &&
		is_over_quota(&locked->index->accounts[search->space.account]) &&
		extent_is_kept(extent) &&
		block_evict_allowed(locked, extent, search->space, TIER_ANY, false, search->now);

	search->found |= evict;
	search->allowance -= evict ? MIN(search->allowance, extent->size) : 0;
	return evict;
}

static void
search_file(struct locked_shard *locked, void *context)
{
	const struct quota_search *search = context;

	if (locked->file->label.account == search->space.account)
		index_filter_file(locked, should_evict_for_quota, context);
}

/* Sets *file to the key of the account's oldest file with written data that nobody has read. */
static bool
find_oldest_written(struct block_index *index, uint16_t account, uint64_t *file)
{
	const struct large_file *large;

	pthread_mutex_lock(&index->lists_lock);
	if ((large = TAILQ_FIRST(&index->accounts[account].written)) != NULL)
		*file = large->file->key;
	pthread_mutex_unlock(&index->lists_lock);
	return large != NULL;
}

bool
block_evict_quota_has_written(struct block_index *index, uint16_t account)
{
	uint64_t file;

	return find_oldest_written(index, account, &file);
}

static void
evict_written_for_quota(struct block_index *index, struct quota_search *search)
{
	uint16_t account = search->space.account;
	enum evict_mode evict = search->space.evict;
	uint64_t file;

	search->space.evict = EVICT_NOTHING;
	for (unsigned tries = 0;
	     tries < QUOTA_MAX_TRIES && is_over_quota(&index->accounts[account]) &&
	     search->allowance > 0 && find_oldest_written(index, account, &file);
	     tries++) {
		struct locked_shard locked = index_lock_file(index, file);

		if (locked.file != NULL)
			search_file(&locked, search);
		index_unlock_file(&locked);
	}
	search->space.evict = evict;
}

bool
block_evict_reserve_quota(struct block_index *index, struct space_request space, uint32_t bytes,
			  msec32_t now)
{
	struct quota_account *account = &index->accounts[space.account];
	unsigned max_tries = space.evict == EVICT_UNPROTECTED ? FORCED_MAX_TRIES : QUOTA_MAX_TRIES;
	struct quota_search search = { space, now, false, bytes + QUOTA_EXCESS };

	if (account->quota == CONFIG_UNLIMITED)
		return true;
	account->reserved += bytes;
	if (!space.spares_written)
		evict_written_for_quota(index, &search);
	for (unsigned failures = 0; is_over_quota(account); failures++) {
		struct index_shard *shard = &index->shards[index->clock_hand++ % INDEX_SHARDS];

		if (failures >= max_tries || search.allowance == 0 ||
		    space.evict == EVICT_NOTHING) {
			account->reserved -= bytes;
			return false;
		}
		search.found = false;
		index_lock_shard(shard);
		if (shard->files.bucket_count > 0)
			index_visit_bucket((struct locked_shard){ .index = index, .shard = shard },
					   shard->clock_hand++ % shard->files.bucket_count,
					   search_file, &search);
		pthread_mutex_unlock(&shard->lock);
		if (search.found)
			failures = 0;
	}
	return true;
}

void
block_evict_release_quota(struct block_index *index, struct space_request space, uint32_t bytes)
{
	if (index->accounts[space.account].quota != CONFIG_UNLIMITED)
		index->accounts[space.account].reserved -= bytes;
}

void
block_evict_transient(struct block_index *index, uint32_t bytes)
{
	while (!mem_budget_can_charge_background(index->budget, bytes) &&
	       drop_first_copy(index, COPY_CONSUMED, 0, 0))
		continue;
}

void
block_evict_expired(struct block_index *index, msec32_t now)
{
	for (unsigned i = 0; i < MAX_EXPIRED_PER_TICK; i++)
		if (!drop_first_copy(index, COPY_CONSUMED, CONSUMED_TTL, now) &&
		    !drop_first_copy(index, COPY_UNREAD, UNREAD_TTL, now))
			break;
}
