#include "proxy/blocks/sweep.h"

#include <string.h>

/* One of the two is set. */
struct pass {
	void (*visit_file)(struct stop *stop, void *context);
	extent_chooser *choose_extent;
	void *context;
};

/* A file or block only ever moves to a higher bucket, so none is missed; one may be seen twice. */
static void
make_pass(struct index *index, struct pass pass)
{
	for (struct index_shard *shard = index->shards; shard < index->shards + INDEX_SHARDS;
	     shard++) {
		const struct hashtable *hashtable =
			pass.visit_file != NULL ? &shard->files : &shard->blocks;
		struct stop stop = { .index = index, .shard = shard, .in_background = true };

		pthread_mutex_lock(&shard->lock);
		for (size_t bucket = 0; bucket < hashtable->bucket_count; bucket++) {
			if (pass.visit_file != NULL)
				index_visit(stop, bucket, pass.visit_file, pass.context);
			else
				index_sift(stop, bucket, pass.choose_extent, pass.context);
			index_yield(&stop);
		}
		pthread_mutex_unlock(&shard->lock);
	}
}

static void
sweep(struct index *index, void (*visit)(struct stop *stop, void *context), void *context)
{
	make_pass(index, (struct pass){ .visit_file = visit, .context = context });
	index_finish_deferred(index);
}

struct felling {
	uint32_t export;
	struct path_digest top;
	uint64_t spared, spared_bytes;
};

static void
fell(struct stop *stop, void *context)
{
	struct felling *felling = context;
	const struct file *file = stop->file;
	bool placed = path_digest_is_known(file->label.lineage);

	if (stop->index->accounts[file->label.account].export != felling->export ||
	    (placed && !path_digest_is_within(file->label.lineage, felling->top)))
		return;
	if ((file->datasets & felling->spared) != 0)
		felling->spared_bytes += placed ? stop_kept_bytes(stop) : 0;
	else if (placed || (file->datasets & stop->index->pinned) == 0)
		stop_empty(stop);
}

uint64_t
sweep_tree(struct index *index, uint32_t export, struct path_digest top, uint64_t spared)
{
	struct felling felling = { export, top, spared, 0 };

	sweep(index, fell, &felling);
	return felling.spared_bytes;
}

static void
add_file(struct amount *amount, uint64_t bytes)
{
	amount->files++;
	amount->bytes += bytes;
}

static void
count(struct stop *stop, void *context)
{
	const struct file *file = stop->file;
	uint64_t bytes = file->datasets != 0 ? stop_kept_bytes(stop) : 0;
	struct census *census = context;

	if (bytes == 0)
		return;
	for (uint64_t left = file->datasets; left != 0; left &= left - 1)
		add_file(&census->datasets[__builtin_ctzll(left)], bytes);
	if ((file->datasets & stop->index->pinned) != 0)
		add_file(&census->pinned[file->label.account], bytes);
}

void
sweep_census(struct index *index, struct census *census)
{
	memset(census, 0, sizeof(*census));
	sweep(index, count, census);
}

struct unmarking {
	uint64_t datasets;
	moment now;
	int64_t age;
};

static void
unmark(struct stop *stop, void *context)
{
	const struct unmarking *unmarking = context;

	if (moment_since(stop->file->measured_at, unmarking->now) >= unmarking->age)
		stop_mark(stop, stop->file->datasets & ~unmarking->datasets);
}

void
sweep_marks(struct index *index, uint64_t datasets)
{
	sweep_old_marks(index, datasets, 0, 0);
}

void
sweep_old_marks(struct index *index, uint64_t datasets, int64_t age, moment now)
{
	sweep(index, unmark, &(struct unmarking){ datasets, now, age });
}

static void
make_way(struct stop *stop, void *context)
{
	unsigned number = stop->file->label.account;
	const struct account *account = &stop->index->accounts[number];
	uint64_t missing = ((const struct amount *)context)[number].bytes;

	if (account->quota != CONFIG_UNLIMITED && missing > 0 &&
	    account->held + missing > account->quota &&
	    (stop->file->datasets & stop->index->protected) == 0)
		stop_empty(stop);
}

void
sweep_quotas(struct index *index, const struct amount *missing)
{
	sweep(index, make_way, (void *)missing);
}

static bool
is_in_wrong_tier(struct stop *stop, struct extent *extent, void *unused)
{
	enum config_tier tier = stop->index->accounts[stop->file->label.account].tier;
	bool resident = extent->copy != NULL && extent->copy->resident && !extent->copy->writing;

	(void)unused;
	if (tier == TIER_ANY || (stop->file->datasets & stop->index->protected) != 0)
		return false;
	if (tier == TIER_MEMORY ? extent->segment == NULL : !resident)
		return false;
	if (extent->copy == NULL || extent->segment == NULL)
		return true;
	extent_open(stop, extent);
	if (tier == TIER_MEMORY)
		extent_drop_record(extent);
	else
		extent_drop_copy(stop, extent);
	extent_close(stop, (struct cursor){ NULL, extent }, 0);
	return false;
}

static void
conform(struct stop *stop, void *labels)
{
	const struct account *accounts = stop->index->accounts, *account;
	struct file *file = stop->file;
	struct label label;

	if (!labels_recall(labels, accounts[file->label.account].export, file->label.lineage,
			   &label)) {
		stop_empty(stop);
		return;
	}
	stop_relabel(stop, &label);
	account = &accounts[file->label.account];
	if ((file->datasets & stop->index->protected) != 0)
		return;
	if (account->quota != CONFIG_UNLIMITED && account->held > account->quota)
		stop_empty(stop);
}

void
sweep_labels(struct index *index, struct labels *labels)
{
	sweep(index, conform, labels);
	make_pass(index, (struct pass){ .choose_extent = is_in_wrong_tier });
}

struct loss {
	const struct shelf *shelf;
	const struct segment *segment;
};

static bool
lose_record(struct stop *stop, struct extent *extent, void *context)
{
	const struct loss *loss = context;

	if (extent->segment == NULL || extent->segment->shelf != loss->shelf ||
	    (loss->segment != NULL && extent->segment != loss->segment))
		return false;
	if (extent->copy == NULL)
		return true;
	extent_open(stop, extent);
	extent_drop_record(extent);
	extent_close(stop, (struct cursor){ NULL, extent }, 0);
	return false;
}

void
sweep_records(struct index *index, const struct shelf *shelf, const struct segment *segment)
{
	make_pass(index, (struct pass){ .choose_extent = lose_record,
					.context = &(struct loss){ shelf, segment } });
}
