#include "proxy/blocks/index.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/base/memory.h"

#define FILE_COST (INDEX_FILE_COST - INDEX_BLOCK_COST)
#define BLOCK_COST (INDEX_BLOCK_COST - sizeof(struct extent))

/* The allocator adds a word, and rounds up to two. */
_Static_assert(sizeof(struct file) + 16 + TABLE_ITEM_COST <= FILE_COST, "a file costs more");
_Static_assert(sizeof(struct block) + 16 + TABLE_ITEM_COST <= BLOCK_COST, "a block costs more");
_Static_assert(sizeof(struct copy) + 40 <= INDEX_COPY_COST, "a copy costs more");

static uint64_t
hash_file(const struct table_link *link)
{
	return ((const struct file *)link)->key;
}

static uint64_t
block_key(uint64_t file, uint64_t offset)
{
	return file + offset / BLOCK_SIZE;
}

static uint64_t
hash_block(const struct table_link *link)
{
	const struct block *block = (const struct block *)link;

	return block_key(block->file->key, block->offset);
}

static void
insert(struct table *table, struct table_link *link, table_hasher *hasher)
{
	must(table_insert(table, link, hasher(link), hasher) ? link : NULL);
}

struct index *
index_new(uint64_t memory_limit, struct budget *budget)
{
	struct index *index = must(aligned_alloc(_Alignof(struct index), sizeof(*index)));

	memset(index, 0, sizeof(*index));
	index->memory_limit = memory_limit;
	index->budget = budget;
	index->groups = must(calloc(REUSE_GROUPS, sizeof(struct group)));
	for (size_t i = 0; i < INDEX_SHARDS; i++)
		pthread_mutex_init(&index->shards[i].lock, NULL);
	pthread_mutex_init(&index->lists_lock, NULL);
	for (size_t i = 0; i < STANDING_HELD; i++)
		TAILQ_INIT(&index->lists[i]);
	return index;
}

static void
empty(struct stop *stop, void *unused)
{
	(void)unused;
	stop_empty(stop);
}

void
index_free(struct index *index)
{
	for (struct index_shard *shard = index->shards; shard < index->shards + INDEX_SHARDS;
	     shard++) {
		for (size_t bucket = 0; bucket < shard->files.size; bucket++)
			index_visit(index, shard, bucket, empty, NULL);
		table_clear(&shard->files);
		table_clear(&shard->blocks);
		pthread_mutex_destroy(&shard->lock);
	}
	assert(index->bytes == 0 && index->resident == 0 && index->held[TIER_ANY] == 0);
	pthread_mutex_destroy(&index->lists_lock);
	free(index->groups);
	free(index);
}

struct stop
index_enter(struct index *index, uint64_t file)
{
	struct stop stop = { index, &index->shards[(file >> 56) % INDEX_SHARDS], file, NULL };
	struct table_link *link;

	pthread_mutex_lock(&stop.shard->lock);
	link = table_chain(&stop.shard->files, file);
	while (link != NULL && hash_file(link) != file)
		link = link->next;
	stop.file = (struct file *)link;
	return stop;
}

static void
remove_if_empty(struct stop *stop)
{
	if (stop->file == NULL || !LIST_EMPTY(&stop->file->blocks))
		return;
	table_remove(&stop->shard->files, &stop->file->link, stop->key);
	stop->index->files--;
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

void
index_visit(struct index *index, struct index_shard *shard, size_t bucket,
	    void (*visit)(struct stop *stop, void *context), void *context)
{
	for (struct table_link *link = shard->files.buckets[bucket], *next; link != NULL;
	     link = next) {
		struct stop stop = { index, shard, hash_file(link), (struct file *)link };

		next = link->next;
		visit(&stop, context);
		remove_if_empty(&stop);
	}
}

/* Adds an extent to all the sums that it is part of, or with a sign of -1 takes it out. */
static void
tally(struct stop *stop, const struct extent *extent, int sign)
{
	struct index *index = stop->index;
	const struct label *label = &stop->file->label;
	uint64_t bytes = (uint64_t)(sign * (int64_t)extent->size);
	bool in_tier[REUSE_TIERS] = { [TIER_ANY] = extent_is_kept(extent),
				      [TIER_MEMORY] =
					      extent->copy != NULL && extent->copy->resident,
				      [TIER_DISK] = extent->segment != NULL };

	for (size_t tier = 0; tier < REUSE_TIERS; tier++) {
		if (in_tier[tier]) {
			index->held[tier] += bytes;
			index->groups[label->group].held[tier] += bytes;
		}
	}
	if (in_tier[TIER_ANY])
		index->accounts[label->account].held += bytes;
}

void
segment_soil(struct segment *segment)
{
	segment->dirty = true;
	segment->shelf->dirty = true;
}

/* The index files hold a file's label and marks too. */
static void
restate(struct stop *stop, int sign)
{
	const struct block *block;

	LIST_FOREACH(block, &stop->file->blocks, siblings) {
		for (uint32_t i = 0; i < block->count; i++) {
			if (sign != 0)
				tally(stop, &block->extents[i], sign);
			if (block->extents[i].segment != NULL)
				segment_soil(block->extents[i].segment);
		}
	}
}

void
stop_relabel(struct stop *stop, const struct label *label)
{
	struct label *own = &stop->file->label;

	if (!lineage_is_known(label->lineage) ||
	    (lineage_equal(own->lineage, label->lineage) && own->account == label->account))
		return;
	restate(stop, -1);
	*own = *label;
	restate(stop, 1);
}

void
stop_mark(struct stop *stop, uint64_t datasets)
{
	if (stop->file->datasets == datasets)
		return;
	stop->file->datasets = datasets;
	restate(stop, 0);
}

void
stop_adopt(struct stop *stop, uint64_t version, const struct label *label)
{
	if (stop->file == NULL) {
		stop->file = NEW(struct file);
		stop->file->key = stop->key;
		stop->file->label = *label;
		insert(&stop->shard->files, &stop->file->link, hash_file);
		stop->index->files++;
		stop->index->bytes += FILE_COST;
	} else if (stop->file->version != version) {
		stop_empty(stop);
		stop->file->datasets = 0;
	}
	stop->file->version = version;
	stop_relabel(stop, label);
}

static struct block *
find_block(const struct stop *stop, uint64_t offset)
{
	struct table_link *link = table_chain(&stop->shard->blocks, block_key(stop->key, offset));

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
stop_find(const struct stop *stop, struct range range, struct cursor *cursor)
{
	return stop_seek(stop, range.offset, cursor) && stop->file->version == range.version &&
	       cursor_range(*cursor).offset == range.offset && cursor->extent->size == range.size;
}

/* Has a block hold so many extents. It may move, and with none it goes. */
static struct block *
resize_block(struct stop *stop, struct block *block, uint64_t offset, uint32_t count)
{
	if (block != NULL) {
		table_remove(&stop->shard->blocks, &block->link, hash_block(&block->link));
		LIST_REMOVE(block, siblings);
		stop->index->bytes -= BLOCK_COST + block->count * sizeof(struct extent);
	}
	if (count == 0) {
		free(block);
		return NULL;
	}
	block = must(realloc(block, sizeof(*block) + count * sizeof(struct extent)));
	block->file = stop->file;
	block->offset = offset - offset % BLOCK_SIZE;
	block->count = count;
	insert(&stop->shard->blocks, &block->link, hash_block);
	LIST_INSERT_HEAD(&stop->file->blocks, block, siblings);
	stop->index->bytes += BLOCK_COST + count * sizeof(struct extent);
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
		stop->index->freed += copy->cost;
	} else {
		budget_return(stop->index->budget, copy->cost);
	}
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

void
stop_sift(struct stop *stop, bool (*chosen)(struct stop *, struct extent *, void *), void *context)
{
	struct block *block = stop->file != NULL ? LIST_FIRST(&stop->file->blocks) : NULL, *next;

	for (; block != NULL; block = next) {
		uint32_t left = 0;

		next = LIST_NEXT(block, siblings);
		for (uint32_t i = 0; i < block->count; i++) {
			if (chosen(stop, &block->extents[i], context))
				strip(stop, &block->extents[i]);
			else
				block->extents[left++] = block->extents[i];
		}
		if (left < block->count)
			resize_block(stop, block, block->offset, left);
	}
}

static bool
any_extent(struct stop *stop, struct extent *extent, void *context)
{
	(void)stop, (void)extent, (void)context;
	return true;
}

void
stop_empty(struct stop *stop)
{
	stop_sift(stop, any_extent, NULL);
}

uint64_t
stop_kept_bytes(const struct stop *stop)
{
	const struct block *block;
	uint64_t bytes = 0;

	LIST_FOREACH(block, &stop->file->blocks, siblings) {
		for (const struct extent *extent = block->extents;
		     extent < block->extents + block->count; extent++)
			if (extent_is_on_disk(extent) ||
			    (extent->copy != NULL &&
			     (extent->copy->resident || extent->copy->writing)))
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
		pthread_mutex_lock(&index->shards[i].lock);
		if (index->disks_away == 0)
			memset(index->shards[i].changed, 0, sizeof(index->shards[i].changed));
		pthread_mutex_unlock(&index->shards[i].lock);
	}
}
