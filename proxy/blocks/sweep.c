#include "proxy/blocks/sweep.h"

#include <string.h>

/* A pass has either visit_file or filter_extent. */
struct sweep_pass {
	void (*visit_file)(struct locked_shard *locked, void *context);
	extent_filter *filter_extent;
	void *context;
};

/*
 * The tables may grow while the lock is yielded. An item only ever moves to a higher bucket, so
 * none is missed, though one may be seen twice.
 */
static void
run_pass(struct block_index *index, struct sweep_pass pass)
{
	for (struct index_shard *shard = index->shards; shard < index->shards + INDEX_SHARDS;
	     shard++) {
		const struct hashtable *table =
			pass.visit_file != NULL ? &shard->files : &shard->blocks;
		struct locked_shard locked = { .index = index,
					       .shard = shard,
					       .in_background = true };

		pthread_mutex_lock(&shard->lock);
		for (size_t bucket = 0; bucket < table->bucket_count; bucket++) {
			if (pass.visit_file != NULL)
				index_visit_bucket(locked, bucket, pass.visit_file, pass.context);
			else
				index_filter_bucket(locked, bucket, pass.filter_extent,
						    pass.context);
			index_yield(&locked);
		}
		pthread_mutex_unlock(&shard->lock);
	}
}

static void
visit_all_files(struct block_index *index,
		void (*visit)(struct locked_shard *locked, void *context), void *context)
{
	run_pass(index, (struct sweep_pass){ .visit_file = visit, .context = context });
	index_finish_deferred(index);
}

struct sweep_drop_args {
	uint32_t export;
	struct path_digest top;
	uint64_t spared, spared_bytes;
};

static void
drop_if_in_tree(struct locked_shard *locked, void *context)
{
	struct sweep_drop_args *args = context;
	const struct cached_file *file = locked->file;
	bool path_known = path_digest_is_known(file->label.digest);

	if (file_account(locked)->export != args->export ||
	    (path_known && !path_digest_is_within(file->label.digest, args->top)))
		return;
	if ((file->datasets & args->spared) != 0)
		args->spared_bytes += path_known ? index_cached_bytes(locked) : 0;
	else if (path_known || (file->datasets & locked->index->pinned) == 0)
		index_drop_file(locked);
}

uint64_t
sweep_drop_tree(struct block_index *index, uint32_t export, struct path_digest top, uint64_t spared)
{
	struct sweep_drop_args args = { export, top, spared, 0 };

	visit_all_files(index, drop_if_in_tree, &args);
	return args.spared_bytes;
}

static void
add_file(struct cache_usage *usage, uint64_t bytes)
{
	usage->files++;
	usage->bytes += bytes;
}

static void
count_file(struct locked_shard *locked, void *context)
{
	const struct cached_file *file = locked->file;
	uint64_t bytes = file->datasets != 0 ? index_cached_bytes(locked) : 0;
	struct dataset_usage *usage = context;

	if (bytes == 0)
		return;
	for (uint64_t left = file->datasets; left != 0; left &= left - 1)
		add_file(&usage->datasets[__builtin_ctzll(left)], bytes);
	if ((file->datasets & locked->index->pinned) != 0)
		add_file(&usage->pinned[file->label.account], bytes);
}

void
sweep_count_datasets(struct block_index *index, struct dataset_usage *usage)
{
	memset(usage, 0, sizeof(*usage));
	visit_all_files(index, count_file, usage);
}

struct sweep_unmark_args {
	uint64_t datasets;
	msec32_t now;
	int64_t age;
};

static void
unmark_file(struct locked_shard *locked, void *context)
{
	const struct sweep_unmark_args *args = context;

	if (msec32_since(locked->file->measured_at, args->now) >= args->age)
		index_set_datasets(locked, locked->file->datasets & ~args->datasets);
}

void
sweep_unmark(struct block_index *index, uint64_t datasets)
{
	sweep_unmark_outdated(index, datasets, 0, 0);
}

void
sweep_unmark_outdated(struct block_index *index, uint64_t datasets, int64_t age, msec32_t now)
{
	visit_all_files(index, unmark_file, &(struct sweep_unmark_args){ datasets, now, age });
}

static void
drop_if_over_quota(struct locked_shard *locked, void *context)
{
	uint64_t missing = ((const struct cache_usage *)context)[locked->file->label.account].bytes;

	if (missing > 0 && !quota_has_room(file_account(locked), missing) &&
	    !file_is_protected(locked))
		index_drop_file(locked);
}

void
sweep_make_quota_room(struct block_index *index, const struct cache_usage *missing)
{
	visit_all_files(index, drop_if_over_quota, (void *)missing);
}

/*
 * Drops the copy or the record that the file's tier forbids, or removes the extent if it has
 * nothing else. Protected data is left alone.
 */
static bool
enforce_tier(struct locked_shard *locked, struct extent *extent, void *unused)
{
	enum config_tier tier = file_account(locked)->tier;
	bool resident = extent->copy != NULL && extent->copy->resident && !extent->copy->writing;

	(void)unused;
	if (tier == TIER_ANY || file_is_protected(locked))
		return false;
	if (tier == TIER_MEMORY ? extent->segment == NULL : !resident)
		return false;
	if (extent->copy == NULL || extent->segment == NULL)
		return true;
	index_begin_update(locked, extent);
	if (tier == TIER_MEMORY)
		index_drop_record(extent);
	else
		index_drop_copy(locked, extent);
	index_end_update(locked, (struct extent_cursor){ NULL, extent }, 0);
	return false;
}

static void
apply_rules(struct locked_shard *locked, void *labels)
{
	struct file_label label;

	if (!label_from_path(labels, file_account(locked)->export, locked->file->label.digest,
			     &label)) {
		index_drop_file(locked);
		return;
	}
	index_set_label(locked, &label);
	if (!file_is_protected(locked) && !quota_has_room(file_account(locked), 0))
		index_drop_file(locked);
}

void
sweep_apply_rules(struct block_index *index, struct label_table *labels)
{
	visit_all_files(index, apply_rules, labels);
	run_pass(index, (struct sweep_pass){ .filter_extent = enforce_tier });
}

struct sweep_records_args {
	const struct disk_flags *disk;
	const struct segment *segment;
};

/* Drops an extent's record if `context` selects it, and removes an extent that has no copy. */
static bool
drop_record(struct locked_shard *locked, struct extent *extent, void *context)
{
	const struct sweep_records_args *args = context;

	if (extent->segment == NULL || extent->segment->disk != args->disk ||
	    (args->segment != NULL && extent->segment != args->segment))
		return false;
	if (extent->copy == NULL)
		return true;
	index_begin_update(locked, extent);
	index_drop_record(extent);
	index_end_update(locked, (struct extent_cursor){ NULL, extent }, 0);
	return false;
}

void
sweep_drop_records(struct block_index *index, const struct disk_flags *flags,
		   const struct segment *segment)
{
	run_pass(index,
		 (struct sweep_pass){ .filter_extent = drop_record,
				      .context = &(struct sweep_records_args){ flags, segment } });
}
