#include "proxy/blocks/index.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/lib/memory.h"

#define FILE_COST (INDEX_FILE_COST - INDEX_BLOCK_COST)
#define BLOCK_COST (INDEX_BLOCK_COST - sizeof(struct extent))

#define COPY_BYTES_PER_UNIT 65536 /* see INDEX_STEP */

#define YIELD_PAUSE (50 * MICROSECOND)

struct large_file_disk {
	const struct disk_flags *disk;
	uint64_t bytes;
};

/* These check the costs against the real sizes. malloc() adds 8 bytes, and rounds up to 16. */
_Static_assert(roundup(sizeof(struct cached_file) + 8, 16) + HASHTABLE_ITEM_COST <= FILE_COST,
	       "a file costs more");
_Static_assert(sizeof(struct cached_block) + 16 + HASHTABLE_ITEM_COST <= BLOCK_COST,
	       "a block costs more");
_Static_assert(sizeof(struct mem_copy) + 40 <= INDEX_COPY_COST, "a copy costs more");

/* To subtract, pass the negated value of `bytes`, which wraps around. */
static void
add_disk_only_bytes(struct large_file *large, const struct disk_flags *flags, uint64_t bytes)
{
	uint32_t at = 0;

	while (at < large->disk_count && large->disk_only[at].disk != flags)
		at++;
	if (at == large->disk_count) {
		large->disk_only = must(reallocarray(large->disk_only, ++large->disk_count,
						     sizeof(struct large_file_disk)));
		large->disk_only[at] = (struct large_file_disk){ flags, 0 };
	}
	large->disk_only[at].bytes += bytes;
}

static uint64_t
hash_file(const struct hashtable_item *item)
{
	return ((const struct cached_file *)item)->key;
}

static uint64_t
block_key(uint64_t file, uint64_t offset)
{
	return file + offset / BLOCK_SIZE;
}

static uint64_t
hash_block(const struct hashtable_item *item)
{
	const struct cached_block *block = (const struct cached_block *)item;

	return block_key(block->file->key, block->offset);
}

static void
insert_item(struct hashtable *table, struct hashtable_item *item, hashtable_hash_fn *hasher)
{
	must(hashtable_insert(table, item, hasher(item), hasher) ? item : NULL);
}

struct block_index *
index_new(uint64_t memory_limit, struct mem_budget *budget)
{
	struct block_index *index =
		must(aligned_alloc(_Alignof(struct block_index), sizeof(*index)));

	memset(index, 0, sizeof(*index));
	index->memory_limit = memory_limit;
	index->budget = budget;
	index->groups = must(calloc(REUSE_GROUPS, sizeof(struct reuse_group)));
	for (size_t i = 0; i < INDEX_SHARDS; i++) {
		pthread_mutex_init(&index->shards[i].lock, NULL);
		TAILQ_INIT(&index->shards[i].deferred);
	}
	pthread_mutex_init(&index->lists_lock, NULL);
	for (size_t i = 0; i < COPY_BUSY; i++)
		TAILQ_INIT(&index->lists[i]);
	for (size_t i = 0; i < BLOCKS_MAX_ACCOUNTS; i++)
		TAILQ_INIT(&index->accounts[i].written);
	return index;
}

static bool
any_extent(struct locked_shard *locked, struct extent *extent, void *context)
{
	(void)locked, (void)extent, (void)context;
	return true;
}

void
index_free(struct block_index *index)
{
	for (struct index_shard *shard = index->shards; shard < index->shards + INDEX_SHARDS;
	     shard++) {
		for (size_t bucket = 0; bucket < shard->blocks.bucket_count; bucket++)
			index_filter_bucket((struct locked_shard){ .index = index, .shard = shard },
					    bucket, any_extent, NULL);
		hashtable_clear(&shard->files);
		hashtable_clear(&shard->blocks);
		pthread_mutex_destroy(&shard->lock);
	}
	assert(index->bytes == 0 && index->resident == 0 && index->cached[TIER_ANY] == 0);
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
	shard->acquired++;
}

struct locked_shard
index_lock_file(struct block_index *index, uint64_t file)
{
	struct locked_shard locked = { .index = index,
				       .shard = &index->shards[(file >> 56) % INDEX_SHARDS],
				       .key = file };

	index_lock_shard(locked.shard);
	locked.file = (struct cached_file *)hashtable_find(&locked.shard->files, file, hash_file);
	return locked;
}

static void
set_deferred(struct locked_shard *locked, bool deferred)
{
	struct large_file *large = locked->file->large;

	if (deferred && !large->deferred) {
		TAILQ_INSERT_TAIL(&locked->shard->deferred, large, entry);
		locked->index->deferred++;
	} else if (!deferred && large->deferred) {
		TAILQ_REMOVE(&locked->shard->deferred, large, entry);
		locked->index->deferred--;
	}
	large->deferred = deferred;
}

/* Keeps a large file in its account's `written` list for as long as it has such extents. */
static void
update_written_list(struct locked_shard *locked)
{
	struct large_file *large = locked->file->large;
	struct quota_account *wanted =
		large->written_bytes > 0 && !large->discarded ? file_account(locked) : NULL;

	if (large->written_in == wanted)
		return;
	pthread_mutex_lock(&locked->index->lists_lock);
	if (large->written_in != NULL)
		TAILQ_REMOVE(&large->written_in->written, large, by_account);
	if (wanted != NULL)
		TAILQ_INSERT_TAIL(&wanted->written, large, by_account);
	pthread_mutex_unlock(&locked->index->lists_lock);
	large->written_in = wanted;
}

static void
unhash_file(struct locked_shard *locked)
{
	hashtable_remove(&locked->shard->files, &locked->file->hash_item, locked->key);
	locked->index->files--;
}

static void
remove_if_empty(struct locked_shard *locked)
{
	if (locked->file == NULL || !LIST_EMPTY(&locked->file->blocks))
		return;
	if (!file_is_discarded(locked->file))
		unhash_file(locked);
	if (locked->file->large != NULL) {
		set_deferred(locked, false);
		free(locked->file->large->disk_only);
		free(locked->file->large);
		locked->index->bytes -= LARGE_FILE_COST;
	}
	locked->index->bytes -= FILE_COST;
	free(locked->file);
	locked->file = NULL;
}

void
index_unlock_file(struct locked_shard *locked)
{
	remove_if_empty(locked);
	pthread_mutex_unlock(&locked->shard->lock);
}

static void
select_file(struct locked_shard *locked, struct cached_file *file)
{
	locked->file = file;
	locked->key = file->key;
}

void
index_visit_bucket(struct locked_shard locked, size_t bucket,
		   void (*visit)(struct locked_shard *locked, void *context), void *context)
{
	for (struct hashtable_item *item = locked.shard->files.buckets[bucket], *next; item != NULL;
	     item = next) {
		next = item->next;
		select_file(&locked, (struct cached_file *)item);
		visit(&locked, context);
		remove_if_empty(&locked);
	}
}

/* Adds `bytes` to the total of each tier that has the extent. TIER_ANY counts it once. */
static void
add_by_tier(uint64_t cached[REUSE_TIERS], const struct extent *extent, uint64_t bytes)
{
	cached[TIER_ANY] += extent_is_kept(extent) ? bytes : 0;
	cached[TIER_MEMORY] += extent->copy != NULL && extent->copy->resident ? bytes : 0;
	cached[TIER_DISK] += extent->segment != NULL ? bytes : 0;
}

static void
add_to_large(struct large_file *large, const struct extent *extent, uint64_t bytes)
{
	add_by_tier(large->cached, extent, bytes);
	if (extent->segment != NULL && !extent_has_kept_copy(extent))
		add_disk_only_bytes(large, extent->segment->disk, bytes);
}

/* Adds `sign` times `cached` to the totals of the index, and of the file's group and account. */
static void
add_to_label(struct locked_shard *locked, const uint64_t cached[REUSE_TIERS], int sign)
{
	struct block_index *index = locked->index;
	const struct file_label *label = &locked->file->label;

	for (size_t tier = 0; tier < REUSE_TIERS; tier++) {
		uint64_t bytes = (uint64_t)(sign * (int64_t)cached[tier]);

		if (bytes == 0)
			continue;
		index->cached[tier] += bytes;
		index->groups[label->group].cached[tier] += bytes;
		if (tier == TIER_ANY)
			index->accounts[label->account].cached += bytes;
	}
}

/* Adds an extent to all the totals that include it. A `sign` of -1 subtracts it. */
static void
account_extent(struct locked_shard *locked, const struct extent *extent, int sign)
{
	uint64_t cached[REUSE_TIERS] = { 0 };

	if (file_is_discarded(locked->file))
		return;
	add_by_tier(cached, extent, extent->size);
	add_to_label(locked, cached, sign);
	if (locked->file->large != NULL)
		add_to_large(locked->file->large, extent, (uint64_t)(sign * (int64_t)extent->size));
}

/* Does account_extent() for all of the file's extents, but leaves the file's own totals alone. */
static void
account_file(struct locked_shard *locked, int sign)
{
	const struct cached_block *block;

	if (locked->file->large != NULL) {
		add_to_label(locked, locked->file->large->cached, sign);
		return;
	}
	LIST_FOREACH(block, &locked->file->blocks, siblings)
		for (uint32_t i = 0; i < block->count; i++)
			account_extent(locked, &block->extents[i], sign);
}

static void
make_large(struct locked_shard *locked)
{
	struct large_file *large = locked->file->large = NEW(struct large_file);
	const struct cached_block *block;

	large->file = locked->file;
	locked->index->bytes += LARGE_FILE_COST;
	LIST_FOREACH(block, &locked->file->blocks, siblings)
		for (uint32_t i = 0; i < block->count; i++)
			add_to_large(large, &block->extents[i], block->extents[i].size);
}

void
segment_mark_dirty(struct segment *segment)
{
	segment->dirty = true;
	segment->disk->dirty = true;
}

/*
 * Marks dirty the segments of `block` and of the blocks after it. For a large file, it stops after
 * one step. Returns the block at which to continue, or NULL.
 */
static struct cached_block *
mark_dirty_from(const struct cached_file *file, struct cached_block *block)
{
	for (uint32_t work = 0; block != NULL && (file->large == NULL || work < INDEX_STEP);
	     block = LIST_NEXT(block, siblings)) {
		work += block->count;
		for (uint32_t i = 0; i < block->count; i++)
			if (block->extents[i].segment != NULL)
				segment_mark_dirty(block->extents[i].segment);
	}
	return block;
}

/* Has the file's entries on the disks rewritten, as they contain its path digest and datasets. */
static void
mark_file_dirty(struct locked_shard *locked)
{
	struct cached_block *rest =
		mark_dirty_from(locked->file, LIST_FIRST(&locked->file->blocks));

	if (locked->file->large == NULL)
		return;
	locked->file->large->next_block[WALK_DIRTY] = rest;
	set_deferred(locked, rest != NULL);
}

void
index_set_label(struct locked_shard *locked, const struct file_label *label)
{
	struct file_label *current = &locked->file->label;

	if (!path_digest_is_known(label->digest) ||
	    (path_digest_equal(current->digest, label->digest) &&
	     current->account == label->account))
		return;
	account_file(locked, -1);
	*current = *label;
	account_file(locked, 1);
	mark_file_dirty(locked);
	if (locked->file->large != NULL)
		update_written_list(locked);
}

void
index_set_datasets(struct locked_shard *locked, uint64_t datasets)
{
	if (locked->file->datasets == datasets)
		return;
	locked->file->datasets = datasets;
	mark_file_dirty(locked);
}

void
index_set_version(struct locked_shard *locked, uint64_t version, const struct file_label *label)
{
	struct file_label known = locked->file != NULL ? locked->file->label : *label;

	if (locked->file != NULL && locked->file->version != version) {
		locked->file->datasets = 0;
		index_drop_file(locked);
	}
	if (locked->file == NULL) {
		locked->file = NEW(struct cached_file);
		locked->file->key = locked->key;
		locked->file->label = known;
		insert_item(&locked->shard->files, &locked->file->hash_item, hash_file);
		locked->index->files++;
		locked->index->bytes += FILE_COST;
	}
	locked->file->version = version;
	index_set_label(locked, label);
}

void
index_prepare_write(struct locked_shard *locked, struct cache_range range,
		    const struct file_label *label, int64_t now)
{
	locked->shard->invalidated_at = MAX(locked->shard->invalidated_at, now);
	index_set_version(locked, range.version, label);
	if (locked->file->large == NULL)
		make_large(locked);
	index_remove_range(locked, range);
}

bool
index_confirm_written(struct block_index *index, uint64_t file, uint64_t version,
		      uint64_t nas_version)
{
	struct locked_shard locked = index_lock_file(index, file);
	bool found = locked.file != NULL && locked.file->version == version &&
		     !locked.file->large->has_fetched;

	if (found)
		locked.file->large->nas_version = nas_version;
	index_unlock_file(&locked);
	return found;
}

static struct cached_block *
find_block(const struct locked_shard *locked, uint64_t offset)
{
	struct hashtable_item *item =
		hashtable_chain(&locked->shard->blocks, block_key(locked->key, offset));

	for (; item != NULL; item = item->next) {
		struct cached_block *block = (struct cached_block *)item;

		if (block->file == locked->file &&
		    block->offset / BLOCK_SIZE == offset / BLOCK_SIZE)
			return block;
	}
	return NULL;
}

/* Returns the number of extents that end at or before `start`. */
static uint32_t
count_before(const struct cached_block *block, uint32_t start)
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
index_seek(const struct locked_shard *locked, uint64_t offset, struct extent_cursor *cursor)
{
	struct cached_block *block = locked->file != NULL ? find_block(locked, offset) : NULL;
	uint32_t at = block != NULL ? count_before(block, offset % BLOCK_SIZE) : 0;

	if (block == NULL || at == block->count)
		return false;
	*cursor = (struct extent_cursor){ block, &block->extents[at] };
	return true;
}

bool
index_seek_copy(struct locked_shard *locked, uint64_t offset, const struct mem_copy *copy,
		struct extent_cursor *cursor)
{
	struct hashtable_item *item =
		hashtable_chain(&locked->shard->blocks, block_key(locked->key, offset));

	for (; item != NULL; item = item->next) {
		struct cached_block *block = (struct cached_block *)item;
		uint32_t at = count_before(block, offset % BLOCK_SIZE);

		if (at < block->count && block->extents[at].copy == copy) {
			select_file(locked, block->file);
			*cursor = (struct extent_cursor){ block, &block->extents[at] };
			return true;
		}
	}
	return false;
}

bool
index_find_extent(const struct locked_shard *locked, struct cache_range range,
		  struct extent_cursor *cursor)
{
	return index_seek(locked, range.offset, cursor) && locked->file->version == range.version &&
	       cursor_range(*cursor).offset == range.offset && cursor->extent->size == range.size;
}

/* Frees a block. A walk that was about to visit it continues at the next block in the list. */
static void
free_block(struct locked_shard *locked, struct cached_block *block)
{
	struct large_file *large = locked->file->large;

	for (size_t walk = 0; large != NULL && walk < FILE_WALKS; walk++)
		if (large->next_block[walk] == block)
			large->next_block[walk] = LIST_NEXT(block, siblings);
	LIST_REMOVE(block, siblings);
	locked->index->bytes -= BLOCK_COST + block->count * sizeof(struct extent);
	free(block);
}

/*
 * Reallocates `old`, which may be NULL, for `count` extents. The new block takes its place in the
 * file's list. With a count of 0, the block is removed and the result is NULL.
 */
static struct cached_block *
resize_block(struct locked_shard *locked, struct cached_block *old, uint64_t offset, uint32_t count)
{
	struct cached_block *block = NULL;

	if (old != NULL)
		hashtable_remove(&locked->shard->blocks, &old->hash_item,
				 hash_block(&old->hash_item));
	if (count > 0) {
		block = must(malloc(sizeof(*block) + count * sizeof(struct extent)));
		block->file = locked->file;
		block->offset = offset - offset % BLOCK_SIZE;
		block->count = count;
		insert_item(&locked->shard->blocks, &block->hash_item, hash_block);
		locked->index->bytes += BLOCK_COST + count * sizeof(struct extent);
		if (old != NULL) {
			memcpy(block->extents, old->extents,
			       MIN(count, old->count) * sizeof(struct extent));
			LIST_INSERT_AFTER(old, block, siblings);
		} else {
			LIST_INSERT_HEAD(&locked->file->blocks, block, siblings);
		}
	}
	if (old != NULL)
		free_block(locked, old);
	return block;
}

bool
index_insert_extent(struct locked_shard *locked, struct cache_range range, msec32_t now,
		    struct extent_cursor *cursor)
{
	struct cached_block *block = find_block(locked, range.offset);
	uint32_t start = range.offset % BLOCK_SIZE;
	uint32_t count = block != NULL ? block->count : 0;
	uint32_t at = block != NULL ? count_before(block, start) : 0;

	if (count == INDEX_MAX_EXTENTS)
		return false;
	if (range.offset >= LARGE_FILE_SIZE && locked->file->large == NULL)
		make_large(locked);
	block = resize_block(locked, block, range.offset, count + 1);
	memmove(&block->extents[at + 1], &block->extents[at], (count - at) * sizeof(struct extent));
	block->extents[at] = (struct extent){ .start = start, .size = range.size, .used_at = now };
	*cursor = (struct extent_cursor){ block, &block->extents[at] };
	return true;
}

static void
set_copy_state(struct block_index *index, struct mem_copy *copy, enum copy_state state,
	       msec32_t now)
{
	if (copy->state == state)
		return;
	pthread_mutex_lock(&index->lists_lock);
	if (copy->state != COPY_BUSY) {
		TAILQ_REMOVE(&index->lists[copy->state], copy, entry);
		index->list_sizes[copy->state]--;
	}
	if (copy->state == COPY_WRITTEN)
		index->written -= copy->cost;
	else if (state == COPY_WRITTEN)
		index->written += copy->cost;
	copy->state = state;
	copy->since = now;
	if (state != COPY_BUSY) {
		TAILQ_INSERT_TAIL(&index->lists[state], copy, entry);
		index->list_sizes[state]++;
	}
	pthread_mutex_unlock(&index->lists_lock);
}

void
index_drop_copy(struct locked_shard *locked, struct extent *extent)
{
	struct mem_copy *copy = extent->copy;

	if (copy == NULL)
		return;
	set_copy_state(locked->index, copy, COPY_BUSY, 0);
	if (copy->resident) {
		locked->index->resident -= copy->cost;
		/*
		 * Discarded files are not counted, because the memory_trim() that `freed` triggers
		 * would stall other threads' allocations.
		 */
		locked->index->freed += file_is_discarded(locked->file) ? 0 : copy->cost;
	} else {
		mem_budget_uncharge_background(locked->index->budget, copy->cost);
	}
	if (locked->in_background)
		buffer_release_pages(copy->buffer);
	else
		buffer_release(copy->buffer);
	free(copy);
	extent->copy = NULL;
}

/* The disk's thread may free the segment as soon as `live` is 0, so `live` changes last. */
void
index_drop_record(struct extent *extent)
{
	if (extent->segment == NULL)
		return;
	segment_mark_dirty(extent->segment);
	extent->segment->live -= segment_record_size(extent->size) + SEGMENT_ENTRY_SIZE;
	extent->segment = NULL;
}

void
index_begin_update(struct locked_shard *locked, struct extent *extent)
{
	account_extent(locked, extent, -1);
}

static enum copy_state
copy_state_of(const struct extent *extent)
{
	const struct mem_copy *copy = extent->copy;

	if (copy->resident)
		return extent->written && !copy->writing ? COPY_WRITTEN : COPY_RESIDENT;
	if (copy->buffer == NULL || copy->writing)
		return COPY_BUSY;
	return copy->unread ? COPY_UNREAD : COPY_CONSUMED;
}

static void
set_written(struct locked_shard *locked, struct extent *extent, bool written)
{
	if (extent->written == written)
		return;
	assert(locked->file->large != NULL);
	extent->written = written;
	if (written)
		locked->file->large->written_bytes += extent->size;
	else
		locked->file->large->written_bytes -= extent->size;
	update_written_list(locked);
}

void
index_set_written(struct locked_shard *locked, struct extent_cursor cursor, bool written,
		  msec32_t now)
{
	struct extent *extent = cursor.extent;

	if (written && locked->file->large == NULL)
		make_large(locked);
	set_written(locked, extent, written);
	if (extent->copy != NULL)
		set_copy_state(locked->index, extent->copy, copy_state_of(extent), now);
}

void
index_end_update(struct locked_shard *locked, struct extent_cursor cursor, msec32_t now)
{
	struct extent *extent = cursor.extent;

	if (extent->copy == NULL && extent->segment == NULL) {
		const struct extent *end = cursor.block->extents + cursor.block->count;

		set_written(locked, extent, false);
		memmove(extent, extent + 1, (size_t)(end - extent - 1) * sizeof(*extent));
		resize_block(locked, cursor.block, cursor.block->offset, cursor.block->count - 1);
		return;
	}
	account_extent(locked, extent, 1);
	if (extent->copy != NULL)
		set_copy_state(locked->index, extent->copy, copy_state_of(extent), now);
}

void
index_add_copy(struct locked_shard *locked, struct extent_cursor cursor, struct mem_copy init,
	       msec32_t now)
{
	struct mem_copy *copy = NEW(struct mem_copy);

	*copy = init;
	copy->file = locked->key;
	copy->offset = cursor_range(cursor).offset;
	copy->state = COPY_BUSY;
	index_begin_update(locked, cursor.extent);
	cursor.extent->copy = copy;
	index_end_update(locked, cursor, now);
}

static void
drop_copy_and_record(struct locked_shard *locked, struct extent *extent)
{
	index_begin_update(locked, extent);
	index_drop_copy(locked, extent);
	index_drop_record(extent);
	set_written(locked, extent, false);
}

void
index_remove_extent(struct locked_shard *locked, struct extent_cursor cursor)
{
	drop_copy_and_record(locked, cursor.extent);
	index_end_update(locked, cursor, 0);
}

void
index_remove_range(struct locked_shard *locked, struct cache_range range)
{
	struct extent_cursor cursor;

	while (index_seek(locked, range.offset, &cursor) &&
	       cursor_range(cursor).offset < range_end(range))
		index_remove_extent(locked, cursor);
}

/* Filters one block's extents, and returns the work that it took, in the units of INDEX_STEP. */
static uint32_t
filter_block(struct locked_shard *locked, struct cached_block *block, extent_filter *should_remove,
	     void *context)
{
	uint32_t left = 0, work = block->count;

	for (uint32_t i = 0; i < block->count; i++) {
		struct extent *extent = &block->extents[i];

		if (should_remove(locked, extent, context)) {
			work += extent->copy != NULL ? extent->size / COPY_BYTES_PER_UNIT : 0;
			drop_copy_and_record(locked, extent);
		} else {
			block->extents[left++] = *extent;
		}
	}
	if (left < block->count)
		resize_block(locked, block, block->offset, left);
	return work;
}

void
index_filter_bucket(struct locked_shard locked, size_t bucket, extent_filter *should_remove,
		    void *context)
{
	for (struct hashtable_item *item = locked.shard->blocks.buckets[bucket], *next;
	     item != NULL; item = next) {
		next = item->next;
		select_file(&locked, ((struct cached_block *)item)->file);
		filter_block(&locked, (struct cached_block *)item, should_remove, context);
		remove_if_empty(&locked);
	}
}

void
index_filter_file(struct locked_shard *locked, extent_filter *should_remove, void *context)
{
	struct large_file *large = locked->file->large;
	struct cached_block *block = large != NULL ? large->next_block[WALK_EVICT] : NULL;

	if (block == NULL)
		block = LIST_FIRST(&locked->file->blocks);
	for (uint32_t work = 0; block != NULL && (large == NULL || work < INDEX_STEP);) {
		struct cached_block *next = LIST_NEXT(block, siblings);

		work += filter_block(locked, block, should_remove, context);
		block = next;
	}
	if (large != NULL)
		large->next_block[WALK_EVICT] = block;
}

/* Does one step of a deferred file's work. If that frees the file, locked->file is NULL. */
static void
run_deferred_step(struct locked_shard *locked)
{
	struct large_file *large = locked->file->large;

	if (large->discarded) {
		index_filter_file(locked, any_extent, NULL);
		remove_if_empty(locked);
	} else {
		large->next_block[WALK_DIRTY] =
			mark_dirty_from(locked->file, large->next_block[WALK_DIRTY]);
		set_deferred(locked, large->next_block[WALK_DIRTY] != NULL);
	}
}

/*
 * A large file is only marked as discarded. Its blocks stay in the shard's table until
 * index_finish_deferred() frees them, but no lookup by key matches them.
 */
void
index_drop_file(struct locked_shard *locked)
{
	if (locked->file == NULL)
		return;
	if (locked->file->large == NULL) {
		index_filter_file(locked, any_extent, NULL);
		return;
	}
	account_file(locked, -1);
	unhash_file(locked);
	locked->file->large->discarded = true;
	locked->file->large->next_block[WALK_EVICT] = NULL;
	set_deferred(locked, true);
	update_written_list(locked);
	run_deferred_step(locked);
	locked->file = NULL;
}

/*
 * Mutexes are not fair, so this waits until the waiters have had the lock. Otherwise this thread
 * would usually get it back first.
 */
void
index_yield(const struct locked_shard *locked)
{
	struct index_shard *shard = locked->shard;
	unsigned acquired = shard->acquired, waiting = shard->waiting;

	if (waiting == 0)
		return;
	pthread_mutex_unlock(&shard->lock);
	while (shard->acquired - acquired < waiting)
		nanosleep(&(struct timespec){ 0, YIELD_PAUSE }, NULL);
	pthread_mutex_lock(&shard->lock);
}

void
index_finish_deferred(struct block_index *index)
{
	for (size_t i = 0; i < INDEX_SHARDS && index->deferred > 0; i++) {
		struct locked_shard locked = { .index = index,
					       .shard = &index->shards[i],
					       .in_background = true };

		pthread_mutex_lock(&locked.shard->lock);
		while (!TAILQ_EMPTY(&locked.shard->deferred)) {
			select_file(&locked, TAILQ_FIRST(&locked.shard->deferred)->file);
			run_deferred_step(&locked);
			index_yield(&locked);
		}
		pthread_mutex_unlock(&locked.shard->lock);
	}
}

uint64_t
index_cached_bytes(const struct locked_shard *locked)
{
	const struct large_file *large = locked->file->large;
	const struct cached_block *block;
	uint64_t bytes = 0;

	if (large != NULL) {
		for (uint32_t i = 0; i < large->disk_count; i++)
			if (!large->disk_only[i].disk->readable)
				bytes += large->disk_only[i].bytes;
		return large->cached[TIER_ANY] - bytes;
	}
	LIST_FOREACH(block, &locked->file->blocks, siblings) {
		for (const struct extent *extent = block->extents;
		     extent < block->extents + block->count; extent++)
			if (extent_is_on_disk(extent) || extent_has_kept_copy(extent))
				bytes += extent->size;
	}
	return bytes;
}

bool
index_has_file(struct block_index *index, uint64_t file)
{
	struct locked_shard locked = index_lock_file(index, file);
	bool found = locked.file != NULL;

	index_unlock_file(&locked);
	return found;
}

void
index_invalidate_file(struct block_index *index, uint64_t file, int64_t now)
{
	struct locked_shard locked = index_lock_file(index, file);

	locked.shard->invalidated_at = MAX(locked.shard->invalidated_at, now);
	if (index->disks_down > 0)
		locked.shard->changed[file % INDEX_CHANGED_BITS / 64] |= UINT64_C(1) << file % 64;
	index_drop_file(&locked);
	index_unlock_file(&locked);
}

bool
index_may_have_changed(const struct locked_shard *locked)
{
	return (locked->shard->changed[locked->key % INDEX_CHANGED_BITS / 64] >> locked->key % 64 &
		1) != 0;
}

void
index_note_disk_up(struct block_index *index)
{
	if (--index->disks_down > 0)
		return;
	for (size_t i = 0; i < INDEX_SHARDS; i++) {
		index_lock_shard(&index->shards[i]);
		if (index->disks_down == 0)
			memset(index->shards[i].changed, 0, sizeof(index->shards[i].changed));
		pthread_mutex_unlock(&index->shards[i].lock);
	}
}
