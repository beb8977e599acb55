#include "proxy/blocks/index.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/base/memory.h"

#define FILE_COST (INDEX_FILE_COST - INDEX_BLOCK_COST)
#define BLOCK_COST (INDEX_BLOCK_COST - sizeof(struct extent))

#define COPY_BYTES_A_UNIT 65536 /* see INDEX_STEP */

#define YIELD_PAUSE (50 * MICROSECOND)

/* The allocator adds a word, and rounds up to two. */
_Static_assert(roundup(sizeof(struct file) + 8, 16) + HASHTABLE_ITEM_COST <= FILE_COST,
	       "a file costs more");
_Static_assert(sizeof(struct block) + 16 + HASHTABLE_ITEM_COST <= BLOCK_COST, "a block costs more");
_Static_assert(sizeof(struct copy) + 40 <= INDEX_COPY_COST, "a copy costs more");

static uint64_t
hash_file(const struct hashtable_item *link)
{
	return ((const struct file *)link)->key;
}

static uint64_t
block_key(uint64_t file, uint64_t offset)
{
	return file + offset / BLOCK_SIZE;
}

static uint64_t
hash_block(const struct hashtable_item *link)
{
	const struct block *block = (const struct block *)link;

	return block_key(block->file->key, block->offset);
}

static void
insert(struct hashtable *hashtable, struct hashtable_item *link, hashtable_hash_fn *hasher)
{
	must(hashtable_insert(hashtable, link, hasher(link), hasher) ? link : NULL);
}

struct index *
index_new(uint64_t memory_limit, struct mem_budget *mem_budget)
{
	struct index *index = must(aligned_alloc(_Alignof(struct index), sizeof(*index)));

	memset(index, 0, sizeof(*index));
	index->memory_limit = memory_limit;
	index->budget = mem_budget;
	index->groups = must(calloc(REUSE_GROUPS, sizeof(struct group)));
	for (size_t i = 0; i < INDEX_SHARDS; i++) {
		pthread_mutex_init(&index->shards[i].lock, NULL);
		TAILQ_INIT(&index->shards[i].deferred);
	}
	pthread_mutex_init(&index->lists_lock, NULL);
	for (size_t i = 0; i < STANDING_HELD; i++)
		TAILQ_INIT(&index->lists[i]);
	return index;
}

static bool
any_extent(struct stop *stop, struct extent *extent, void *context)
{
	(void)stop, (void)extent, (void)context;
	return true;
}

void
index_free(struct index *index)
{
	for (struct index_shard *shard = index->shards; shard < index->shards + INDEX_SHARDS;
	     shard++) {
		for (size_t bucket = 0; bucket < shard->blocks.bucket_count; bucket++)
			index_sift((struct stop){ .index = index, .shard = shard }, bucket,
				   any_extent, NULL);
		hashtable_clear(&shard->files);
		hashtable_clear(&shard->blocks);
		pthread_mutex_destroy(&shard->lock);
	}
	assert(index->bytes == 0 && index->resident == 0 && index->held[TIER_ANY] == 0);
	pthread_mutex_destroy(&index->lists_lock);
	free(index->groups);
	free(index);
}

void
index_lock_shard(struct index_shard *shard)
{
	if (pthread_mutex_trylock(&shard->lock) == 0)
		return;
	shard->waiting++;
	pthread_mutex_lock(&shard->lock);
	shard->waiting--;
	shard->admitted++;
}

struct stop
index_enter(struct index *index, uint64_t file)
{
	struct stop stop = { .index = index,
			     .shard = &index->shards[(file >> 56) % INDEX_SHARDS],
			     .key = file };
	struct hashtable_item *link;

	index_lock_shard(stop.shard);
	link = hashtable_chain(&stop.shard->files, file);
	while (link != NULL && hash_file(link) != file)
		link = link->next;
	stop.file = (struct file *)link;
	return stop;
}

static void
set_deferred(struct stop *stop, bool deferred)
{
	struct large_file *large = stop->file->large;

	if (deferred && !large->deferred) {
		TAILQ_INSERT_TAIL(&stop->shard->deferred, large, entry);
		stop->index->deferred++;
	} else if (!deferred && large->deferred) {
		TAILQ_REMOVE(&stop->shard->deferred, large, entry);
		stop->index->deferred--;
	}
	large->deferred = deferred;
}

static void
leave_table(struct stop *stop)
{
	hashtable_remove(&stop->shard->files, &stop->file->link, stop->key);
	stop->index->files--;
}

static void
remove_if_empty(struct stop *stop)
{
	if (stop->file == NULL || !LIST_EMPTY(&stop->file->blocks))
		return;
	if (!file_is_discarded(stop->file))
		leave_table(stop);
	if (stop->file->large != NULL) {
		set_deferred(stop, false);
		large_file_free(stop->file->large);
		stop->index->bytes -= LARGE_FILE_COST;
	}
	stop->index->bytes -= FILE_COST;
	free(stop->file);
	stop->file = NULL;
}

void
index_leave(struct stop *stop)
{
	remove_if_empty(stop);
	pthread_mutex_unlock(&stop->shard->lock);
}

static void
move_to(struct stop *stop, struct file *file)
{
	stop->file = file;
	stop->key = file->key;
}

void
index_visit(struct stop stop, size_t bucket, void (*visit)(struct stop *stop, void *context),
	    void *context)
{
	for (struct hashtable_item *link = stop.shard->files.buckets[bucket], *next; link != NULL;
	     link = next) {
		next = link->next;
		move_to(&stop, (struct file *)link);
		visit(&stop, context);
		remove_if_empty(&stop);
	}
}

static bool
has_kept_copy(const struct extent *extent)
{
	return extent->copy != NULL && (extent->copy->resident || extent->copy->writing);
}

static void
add_by_tier(uint64_t held[REUSE_TIERS], const struct extent *extent, uint64_t bytes)
{
	held[TIER_ANY] += extent_is_kept(extent) ? bytes : 0;
	held[TIER_MEMORY] += extent->copy != NULL && extent->copy->resident ? bytes : 0;
	held[TIER_DISK] += extent->segment != NULL ? bytes : 0;
}

static void
add_to_large(struct large_file *large, const struct extent *extent, uint64_t bytes)
{
	add_by_tier(large->held, extent, bytes);
	if (extent->segment != NULL && !has_kept_copy(extent))
		large_file_add_disk_only(large, extent->segment->shelf, bytes);
}

/* Adds to the sums that the file's label makes it part of, or with a sign of -1 subtracts. */
static void
add_to_label(struct stop *stop, const uint64_t held[REUSE_TIERS], int sign)
{
	struct index *index = stop->index;
	const struct label *label = &stop->file->label;

	for (size_t tier = 0; tier < REUSE_TIERS; tier++) {
		uint64_t bytes = (uint64_t)(sign * (int64_t)held[tier]);

		if (bytes == 0)
			continue;
		index->held[tier] += bytes;
		index->groups[label->group].held[tier] += bytes;
		if (tier == TIER_ANY)
			index->accounts[label->account].held += bytes;
	}
}

/* Adds an extent to all the sums that it is part of, or with a sign of -1 takes it out. */
static void
tally(struct stop *stop, const struct extent *extent, int sign)
{
	uint64_t held[REUSE_TIERS] = { 0 };

	if (file_is_discarded(stop->file))
		return;
	add_by_tier(held, extent, extent->size);
	add_to_label(stop, held, sign);
	if (stop->file->large != NULL)
		add_to_large(stop->file->large, extent, (uint64_t)(sign * (int64_t)extent->size));
}

/* Likewise for all the file's extents, as its label changes. */
static void
tally_file(struct stop *stop, int sign)
{
	const struct block *block;

	if (stop->file->large != NULL) {
		add_to_label(stop, stop->file->large->held, sign);
		return;
	}
	LIST_FOREACH(block, &stop->file->blocks, siblings)
		for (uint32_t i = 0; i < block->count; i++)
			tally(stop, &block->extents[i], sign);
}

static void
make_large(struct stop *stop)
{
	struct large_file *large = stop->file->large = large_file_new(stop->file);
	const struct block *block;

	stop->index->bytes += LARGE_FILE_COST;
	LIST_FOREACH(block, &stop->file->blocks, siblings)
		for (uint32_t i = 0; i < block->count; i++)
			add_to_large(large, &block->extents[i], block->extents[i].size);
}

void
segment_soil(struct segment *segment)
{
	segment->dirty = true;
	segment->shelf->dirty = true;
}

/* Begins at `block`, and for a large file ends after a step. Returns the next block, or NULL. */
static struct block *
soil_from(const struct file *file, struct block *block)
{
	for (uint32_t work = 0; block != NULL && (file->large == NULL || work < INDEX_STEP);
	     block = LIST_NEXT(block, siblings)) {
		work += block->count;
		for (uint32_t i = 0; i < block->count; i++)
			if (block->extents[i].segment != NULL)
				segment_soil(block->extents[i].segment);
	}
	return block;
}

/* The index files hold a file's label and marks too. */
static void
soil_file(struct stop *stop)
{
	struct block *rest = soil_from(stop->file, LIST_FIRST(&stop->file->blocks));

	if (stop->file->large == NULL)
		return;
	stop->file->large->next_block[WALK_DIRTY] = rest;
	set_deferred(stop, rest != NULL);
}

void
stop_relabel(struct stop *stop, const struct label *label)
{
	struct label *own = &stop->file->label;

	if (!path_digest_is_known(label->lineage) ||
	    (path_digest_equal(own->lineage, label->lineage) && own->account == label->account))
		return;
	tally_file(stop, -1);
	*own = *label;
	tally_file(stop, 1);
	soil_file(stop);
}

void
stop_mark(struct stop *stop, uint64_t datasets)
{
	if (stop->file->datasets == datasets)
		return;
	stop->file->datasets = datasets;
	soil_file(stop);
}

void
stop_adopt(struct stop *stop, uint64_t version, const struct label *label)
{
	struct label known = stop->file != NULL ? stop->file->label : *label;

	if (stop->file != NULL && stop->file->version != version) {
		stop->file->datasets = 0;
		stop_empty(stop);
	}
	if (stop->file == NULL) {
		stop->file = NEW(struct file);
		stop->file->key = stop->key;
		stop->file->label = known;
		insert(&stop->shard->files, &stop->file->link, hash_file);
		stop->index->files++;
		stop->index->bytes += FILE_COST;
	}
	stop->file->version = version;
	stop_relabel(stop, label);
}

static struct block *
find_block(const struct stop *stop, uint64_t offset)
{
	struct hashtable_item *link =
		hashtable_chain(&stop->shard->blocks, block_key(stop->key, offset));

	for (; link != NULL; link = link->next) {
		struct block *block = (struct block *)link;

		if (block->file == stop->file && block->offset / BLOCK_SIZE == offset / BLOCK_SIZE)
			return block;
	}
	return NULL;
}

/* The number of extents that end at or before `start`. */
static uint32_t
count_before(const struct block *block, uint32_t start)
{
	uint32_t low = 0, high = block->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (block->extents[middle].start + block->extents[middle].size <= start)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool
stop_seek(const struct stop *stop, uint64_t offset, struct cursor *cursor)
{
	struct block *block = stop->file != NULL ? find_block(stop, offset) : NULL;
	uint32_t at = block != NULL ? count_before(block, offset % BLOCK_SIZE) : 0;

	if (block == NULL || at == block->count)
		return false;
	*cursor = (struct cursor){ block, &block->extents[at] };
	return true;
}

bool
stop_seek_copy(struct stop *stop, uint64_t offset, const struct copy *copy, struct cursor *cursor)
{
	struct hashtable_item *link =
		hashtable_chain(&stop->shard->blocks, block_key(stop->key, offset));

	for (; link != NULL; link = link->next) {
		struct block *block = (struct block *)link;
		uint32_t at = count_before(block, offset % BLOCK_SIZE);

		if (at < block->count && block->extents[at].copy == copy) {
			move_to(stop, block->file);
			*cursor = (struct cursor){ block, &block->extents[at] };
			return true;
		}
	}
	return false;
}

bool
stop_find(const struct stop *stop, struct range range, struct cursor *cursor)
{
	return stop_seek(stop, range.offset, cursor) && stop->file->version == range.version &&
	       cursor_range(*cursor).offset == range.offset && cursor->extent->size == range.size;
}

/* A walk that was about to visit it goes on at the block after it in the list. */
static void
free_block(struct stop *stop, struct block *block)
{
	struct large_file *large = stop->file->large;

	for (size_t walk = 0; large != NULL && walk < FILE_WALKS; walk++)
		if (large->next_block[walk] == block)
			large->next_block[walk] = LIST_NEXT(block, siblings);
	LIST_REMOVE(block, siblings);
	stop->index->bytes -= BLOCK_COST + block->count * sizeof(struct extent);
	free(block);
}

/* Has a block hold so many extents. It moves but keeps its place in the list; with none it goes. */
static struct block *
resize_block(struct stop *stop, struct block *old, uint64_t offset, uint32_t count)
{
	struct block *block = NULL;

	if (old != NULL)
		hashtable_remove(&stop->shard->blocks, &old->link, hash_block(&old->link));
	if (count > 0) {
		block = must(malloc(sizeof(*block) + count * sizeof(struct extent)));
		block->file = stop->file;
		block->offset = offset - offset % BLOCK_SIZE;
		block->count = count;
		insert(&stop->shard->blocks, &block->link, hash_block);
		stop->index->bytes += BLOCK_COST + count * sizeof(struct extent);
		if (old != NULL) {
			memcpy(block->extents, old->extents,
			       MIN(count, old->count) * sizeof(struct extent));
			LIST_INSERT_AFTER(old, block, siblings);
		} else {
			LIST_INSERT_HEAD(&stop->file->blocks, block, siblings);
		}
	}
	if (old != NULL)
		free_block(stop, old);
	return block;
}

bool
stop_insert(struct stop *stop, struct range range, moment now, struct cursor *cursor)
{
	struct block *block = find_block(stop, range.offset);
	uint32_t start = range.offset % BLOCK_SIZE;
	uint32_t count = block != NULL ? block->count : 0;
	uint32_t at = block != NULL ? count_before(block, start) : 0;

	if (count == INDEX_MAX_EXTENTS)
		return false;
	if (range.offset >= LARGE_FILE_SIZE && stop->file->large == NULL)
		make_large(stop);
	block = resize_block(stop, block, range.offset, count + 1);
	memmove(&block->extents[at + 1], &block->extents[at], (count - at) * sizeof(struct extent));
	block->extents[at] = (struct extent){ .start = start, .size = range.size, .used_at = now };
	*cursor = (struct cursor){ block, &block->extents[at] };
	return true;
}

static void
move_copy(struct index *index, struct copy *copy, enum standing standing, moment now)
{
	if (copy->standing == standing)
		return;
	pthread_mutex_lock(&index->lists_lock);
	if (copy->standing != STANDING_HELD) {
		TAILQ_REMOVE(&index->lists[copy->standing], copy, entry);
		index->list_sizes[copy->standing]--;
	}
	copy->standing = standing;
	copy->since = now;
	if (standing != STANDING_HELD) {
		TAILQ_INSERT_TAIL(&index->lists[standing], copy, entry);
		index->list_sizes[standing]++;
	}
	pthread_mutex_unlock(&index->lists_lock);
}

void
extent_drop_copy(struct stop *stop, struct extent *extent)
{
	struct copy *copy = extent->copy;

	if (copy == NULL)
		return;
	move_copy(stop->index, copy, STANDING_HELD, 0);
	if (copy->resident) {
		stop->index->resident -= copy->cost;
		/* The memory_trim() that this leads to would stall callers of the allocator. */
		stop->index->freed += file_is_discarded(stop->file) ? 0 : copy->cost;
	} else {
		mem_budget_uncharge_background(stop->index->budget, copy->cost);
	}
	if (stop->in_background)
		buffer_release_pages(copy->buffer);
	else
		buffer_release(copy->buffer);
	free(copy);
	extent->copy = NULL;
}

/* The segment may be freed as soon as nothing in it is live, so that comes last. */
void
extent_drop_record(struct extent *extent)
{
	if (extent->segment == NULL)
		return;
	segment_soil(extent->segment);
	extent->segment->live -= record_size(extent->size) + SEGMENT_ENTRY_SIZE;
	extent->segment = NULL;
}

void
extent_open(struct stop *stop, struct extent *extent)
{
	tally(stop, extent, -1);
}

static enum standing
standing_of(const struct copy *copy)
{
	if (copy->resident)
		return STANDING_RESIDENT;
	if (copy->buffer == NULL || copy->writing)
		return STANDING_HELD;
	return copy->unread ? STANDING_UNREAD : STANDING_SPENT;
}

void
extent_close(struct stop *stop, struct cursor cursor, moment now)
{
	struct extent *extent = cursor.extent;

	if (extent->copy == NULL && extent->segment == NULL) {
		const struct extent *end = cursor.block->extents + cursor.block->count;
		memmove(extent, extent + 1, (size_t)(end - extent - 1) * sizeof(*extent));
		resize_block(stop, cursor.block, cursor.block->offset, cursor.block->count - 1);
		return;
	}
	tally(stop, extent, 1);
	if (extent->copy != NULL)
		move_copy(stop->index, extent->copy, standing_of(extent->copy), now);
}

void
extent_add_copy(struct stop *stop, struct cursor cursor, struct copy model, moment now)
{
	struct copy *copy = NEW(struct copy);

	*copy = model;
	copy->file = stop->key;
	copy->offset = cursor_range(cursor).offset;
	copy->standing = STANDING_HELD;
	extent_open(stop, cursor.extent);
	cursor.extent->copy = copy;
	extent_close(stop, cursor, now);
}

static void
strip(struct stop *stop, struct extent *extent)
{
	extent_open(stop, extent);
	extent_drop_copy(stop, extent);
	extent_drop_record(extent);
}

void
stop_remove(struct stop *stop, struct cursor cursor)
{
	strip(stop, cursor.extent);
	extent_close(stop, cursor, 0);
}

/* Returns how much of a step it took. */
static uint32_t
sift_block(struct stop *stop, struct block *block, extent_chooser *chosen, void *context)
{
	uint32_t left = 0, work = block->count;

	for (uint32_t i = 0; i < block->count; i++) {
		struct extent *extent = &block->extents[i];

		if (chosen(stop, extent, context)) {
			work += extent->copy != NULL ? extent->size / COPY_BYTES_A_UNIT : 0;
			strip(stop, extent);
		} else {
			block->extents[left++] = *extent;
		}
	}
	if (left < block->count)
		resize_block(stop, block, block->offset, left);
	return work;
}

void
index_sift(struct stop stop, size_t bucket, extent_chooser *chosen, void *context)
{
	for (struct hashtable_item *link = stop.shard->blocks.buckets[bucket], *next; link != NULL;
	     link = next) {
		next = link->next;
		move_to(&stop, ((struct block *)link)->file);
		sift_block(&stop, (struct block *)link, chosen, context);
		remove_if_empty(&stop);
	}
}

void
stop_sift(struct stop *stop, extent_chooser *chosen, void *context)
{
	struct large_file *large = stop->file->large;
	struct block *block = large != NULL ? large->next_block[WALK_EVICT] : NULL;

	if (block == NULL)
		block = LIST_FIRST(&stop->file->blocks);
	for (uint32_t work = 0; block != NULL && (large == NULL || work < INDEX_STEP);) {
		struct block *next = LIST_NEXT(block, siblings);

		work += sift_block(stop, block, chosen, context);
		block = next;
	}
	if (large != NULL)
		large->next_block[WALK_EVICT] = block;
}

/* For a file that is deferred. The stop may be left without it. */
static void
take_step(struct stop *stop)
{
	struct large_file *large = stop->file->large;

	if (large->discarded) {
		stop_sift(stop, any_extent, NULL);
		remove_if_empty(stop);
	} else {
		large->next_block[WALK_DIRTY] =
			soil_from(stop->file, large->next_block[WALK_DIRTY]);
		set_deferred(stop, large->next_block[WALK_DIRTY] != NULL);
	}
}

/* A large file's blocks stay in their table for now, but no look-up matches them any more. */
void
stop_empty(struct stop *stop)
{
	if (stop->file == NULL)
		return;
	if (stop->file->large == NULL) {
		stop_sift(stop, any_extent, NULL);
		return;
	}
	tally_file(stop, -1);
	leave_table(stop);
	stop->file->large->discarded = true;
	stop->file->large->next_block[WALK_EVICT] = NULL;
	set_deferred(stop, true);
	take_step(stop);
	stop->file = NULL;
}

/* A mutex is not fair: if this did not wait for them, it would have the lock again first. */
void
index_yield(const struct stop *stop)
{
	struct index_shard *shard = stop->shard;
	unsigned admitted = shard->admitted, waiting = shard->waiting;

	if (waiting == 0)
		return;
	pthread_mutex_unlock(&shard->lock);
	while (shard->admitted - admitted < waiting)
		nanosleep(&(struct timespec){ 0, YIELD_PAUSE }, NULL);
	pthread_mutex_lock(&shard->lock);
}

void
index_finish_deferred(struct index *index)
{
	for (size_t i = 0; i < INDEX_SHARDS && index->deferred > 0; i++) {
		struct stop stop = { .index = index,
				     .shard = &index->shards[i],
				     .in_background = true };

		pthread_mutex_lock(&stop.shard->lock);
		while (!TAILQ_EMPTY(&stop.shard->deferred)) {
			move_to(&stop, TAILQ_FIRST(&stop.shard->deferred)->file);
			take_step(&stop);
			index_yield(&stop);
		}
		pthread_mutex_unlock(&stop.shard->lock);
	}
}

uint64_t
stop_kept_bytes(const struct stop *stop)
{
	const struct block *block;
	uint64_t bytes = 0;

	if (stop->file->large != NULL)
		return large_file_readable_bytes(stop->file->large);
	LIST_FOREACH(block, &stop->file->blocks, siblings) {
		for (const struct extent *extent = block->extents;
		     extent < block->extents + block->count; extent++)
			if (extent_is_on_disk(extent) || has_kept_copy(extent))
				bytes += extent->size;
	}
	return bytes;
}

bool
index_has_file(struct index *index, uint64_t file)
{
	struct stop stop = index_enter(index, file);
	bool found = stop.file != NULL;

	index_leave(&stop);
	return found;
}

void
index_forget_file(struct index *index, uint64_t file, int64_t now)
{
	struct stop stop = index_enter(index, file);

	stop.shard->forgot_at = MAX(stop.shard->forgot_at, now);
	if (index->disks_away > 0)
		stop.shard->changed[file % INDEX_CHANGED_BITS / 64] |= UINT64_C(1) << file % 64;
	stop_empty(&stop);
	index_leave(&stop);
}

bool
stop_may_have_changed(const struct stop *stop)
{
	return (stop->shard->changed[stop->key % INDEX_CHANGED_BITS / 64] >> stop->key % 64 & 1) !=
	       0;
}

void
index_note_return(struct index *index)
{
	if (--index->disks_away > 0)
		return;
	for (size_t i = 0; i < INDEX_SHARDS; i++) {
		index_lock_shard(&index->shards[i]);
		if (index->disks_away == 0)
			memset(index->shards[i].changed, 0, sizeof(index->shards[i].changed));
		pthread_mutex_unlock(&index->shards[i].lock);
	}
}
