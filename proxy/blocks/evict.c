#include "proxy/blocks/evict.h"

#include <sys/param.h>

/* So many looks in a row that find nothing end a search. */
#define LIVE_PATIENCE 8
#define FORCED_PATIENCE 16384
#define QUOTA_PATIENCE 64

/* One claim frees so much more than it needs. What a lowered quota leaves is for sweep_labels(). */
#define QUOTA_EXCESS (16 * BLOCK_SIZE)

/* Between searches for room for the index, while all residents are pinned. */
#define CRAMPED_REST MOMENT_SECOND

#define SPENT_LIFE (2 * MOMENT_SECOND)
#define GUESTS_A_TURN 8192

bool
evict_allowed(const struct stop *stop, const struct extent *extent, struct claim claim,
	      enum config_tier tier, bool lenient, moment now)
{
	const struct index *index = stop->index;
	const struct file *file = stop->file;
	const struct group *newcomer = &index->groups[claim.group];
	struct tenancy old = { &index->groups[file->label.group],
			       moment_since(extent->used_at, now), file->datasets != 0 };

	if (file_is_discarded(file))
		return true;
	if ((file->datasets & index->protected) != 0 &&
	    (tier != TIER_MEMORY || !extent_is_on_disk(extent)))
		return false;
	if (claim.urge != URGE_LIVE)
		return claim.urge == URGE_FORCE;
	if (lenient && old.group->reusing)
		old.idle = MIN(old.idle, UINT32_MAX / 2) * 2;
	return reuse_is_idle(newcomer, old, now) ||
	       reuse_is_greedy(newcomer, old.group, tier,
			       tier == TIER_ANY ? index->accounts[claim.account].held
						: index->held[tier]);
}

/*
 * Goes to the stop of the first copy in a list, unless that has been there for less than `age`. The
 * copy may have gone meanwhile, and the cursor is then NULL.
 */
static bool
enter_first(struct index *index, enum standing standing, uint32_t age, moment now,
	    struct stop *stop, struct cursor *cursor)
{
	struct copy_queue *list = &index->lists[standing];
	uint64_t file = 0, offset = 0;
	struct copy *copy;
	bool due;

	pthread_mutex_lock(&index->lists_lock);
	copy = TAILQ_FIRST(list);
	due = copy != NULL && moment_since(copy->since, now) >= age;
	if (due) {
		file = copy->file;
		offset = copy->offset;
		TAILQ_REMOVE(list, copy, entry);
		TAILQ_INSERT_TAIL(list, copy, entry);
	}
	pthread_mutex_unlock(&index->lists_lock);
	if (!due)
		return false;
	*stop = index_enter(index, file);
	if (!stop_seek_copy(stop, offset, copy, cursor) || copy->standing != standing)
		cursor->extent = NULL;
	return true;
}

static void
drop_copy(struct stop *stop, struct cursor cursor)
{
	extent_open(stop, cursor.extent);
	extent_drop_copy(stop, cursor.extent);
	extent_close(stop, cursor, 0);
}

static size_t
count_residents(struct index *index)
{
	size_t count;

	pthread_mutex_lock(&index->lists_lock);
	count = index->list_sizes[STANDING_RESIDENT];
	pthread_mutex_unlock(&index->lists_lock);
	return count;
}

/* A hand goes round the residents, so that a hit has no list to keep in order. */
static bool
shrink_to(struct index *index, struct claim claim, uint64_t limit, moment now)
{
	size_t patience = claim.urge == URGE_LIVE ? LIVE_PATIENCE : 0, failures = 0;
	struct cursor cursor;
	struct stop stop;

	if (index->bytes + index->resident <= limit)
		return true;
	if (claim.urge == URGE_FORCE) {
		patience = count_residents(index);
		patience = MIN(patience, FORCED_PATIENCE);
	}
	while (index->bytes + index->resident > limit) {
		if (failures++ == patience ||
		    !enter_first(index, STANDING_RESIDENT, 0, now, &stop, &cursor))
			return false;
		if (cursor.extent != NULL && !cursor.extent->copy->writing &&
		    evict_allowed(&stop, cursor.extent, claim, TIER_MEMORY, false, now)) {
			drop_copy(&stop, cursor);
			failures = 0;
		}
		index_leave(&stop);
	}
	return true;
}

/* The margin is for the entries of guests, which would otherwise push residents out. */
uint64_t
evict_resident_limit(const struct index *index)
{
	return index->memory_limit - index->memory_limit / 128;
}

uint64_t
evict_index_limit(const struct index *index)
{
	return index->memory_limit - index->memory_limit / 8;
}

bool
evict_take_memory(struct index *index, struct claim claim, uint32_t cost, moment now)
{
	uint64_t limit = evict_resident_limit(index);

	if (index->bytes + cost > limit)
		return false;
	/* Another thread may take the room that this one has made. */
	while (shrink_to(index, claim, limit - cost, now)) {
		if ((index->resident += cost) + index->bytes <= limit)
			return true;
		index->resident -= cost;
	}
	return false;
}

static bool
is_cramped(const struct index *index, moment now)
{
	moment cramped_at = index->cramped_at;

	return index->bytes + index->resident > index->memory_limit && cramped_at != 0 &&
	       moment_since(cramped_at, now) < CRAMPED_REST;
}

bool
evict_for_index(struct index *index, moment now)
{
	if (is_cramped(index, now))
		return false;
	if (shrink_to(index, (struct claim){ .urge = URGE_FORCE }, index->memory_limit, now))
		return index->bytes < evict_index_limit(index);
	index->cramped_at = now;
	return false;
}

bool
evict_index_is_full(const struct index *index, moment now)
{
	moment cramped_at = index->cramped_at;

	return index->bytes >= evict_index_limit(index) ||
	       (cramped_at != 0 && moment_since(cramped_at, now) < MOMENT_MINUTE);
}

struct search {
	struct claim claim;
	moment now;
	bool found;
	uint64_t allowance; /* the bytes that it may still free */
};

static bool
is_over_quota(const struct account *account)
{
	return account->held + account->promised > account->quota;
}

static bool
must_go(struct stop *stop, struct extent *extent, void *context)
{
	struct search *search = context;
	bool goes = search->allowance > 0 &&
		    is_over_quota(&stop->index->accounts[search->claim.account]) &&
		    extent_is_kept(extent) &&
		    evict_allowed(stop, extent, search->claim, TIER_ANY, false, search->now);

	search->found |= goes;
	search->allowance -= goes ? MIN(search->allowance, extent->size) : 0;
	return goes;
}

static void
search_file(struct stop *stop, void *context)
{
	const struct search *search = context;

	if (stop->file->label.account == search->claim.account)
		stop_sift(stop, must_go, context);
}

bool
evict_take_quota(struct index *index, struct claim claim, uint32_t bytes, moment now)
{
	struct account *account = &index->accounts[claim.account];
	unsigned patience = claim.urge == URGE_FORCE ? FORCED_PATIENCE : QUOTA_PATIENCE;
	struct search search = { claim, now, false, bytes + QUOTA_EXCESS };

	if (account->quota == CONFIG_UNLIMITED)
		return true;
	account->promised += bytes;
	for (unsigned failures = 0; is_over_quota(account); failures++) {
		struct index_shard *shard = &index->shards[index->hand++ % INDEX_SHARDS];

		if (failures >= patience || search.allowance == 0 || claim.urge == URGE_SPARE) {
			account->promised -= bytes;
			return false;
		}
		search.found = false;
		index_lock_shard(shard);
		if (shard->files.bucket_count > 0)
			index_visit((struct stop){ .index = index, .shard = shard },
				    shard->hand++ % shard->files.bucket_count, search_file,
				    &search);
		pthread_mutex_unlock(&shard->lock);
		if (search.found)
			failures = 0;
	}
	return true;
}

void
evict_return_quota(struct index *index, struct claim claim, uint32_t bytes)
{
	if (index->accounts[claim.account].quota != CONFIG_UNLIMITED)
		index->accounts[claim.account].promised -= bytes;
}

static bool
send_away(struct index *index, enum standing standing, uint32_t age, moment now)
{
	struct cursor cursor;
	struct stop stop;

	if (!enter_first(index, standing, age, now, &stop, &cursor))
		return false;
	if (cursor.extent != NULL)
		drop_copy(&stop, cursor);
	index_leave(&stop);
	return true;
}

void
evict_guests_for(struct index *index, uint32_t bytes)
{
	while (!mem_budget_can_charge_background(index->budget, bytes) &&
	       send_away(index, STANDING_SPENT, 0, 0))
		continue;
}

void
evict_old_guests(struct index *index, moment now)
{
	for (unsigned i = 0; i < GUESTS_A_TURN; i++)
		if (!send_away(index, STANDING_SPENT, SPENT_LIFE, now) &&
		    !send_away(index, STANDING_UNREAD, UNREAD_LIFE, now))
			break;
}
