/*
 * This test does random operations on the index, as readers, writers and a disk would, with many of
 * them unfinished at once. Whatever is served must be the bytes of its file, version and offset,
 * and every total must agree with a recount. BLOCKS_SEEDS sets the number of runs.
 */
#include "tests/unit/nfs/check.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proxy/blocks/admit.h"
#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/blocks/sweep.h"
#include "proxy/lib/memory.h"
#include "tests/unit/blocks/test_data.h"

#define STEPS 5000
#define FILES 6
#define GROUPS 3
#define SEGMENTS 3
#define FETCHES 6

/* Ranges lie within this span, around the end of the first block or around LARGE_FILE_SIZE. */
#define SPAN 24576U

struct model_file {
	uint64_t key;
	uint64_t version;
	uint64_t changes; /* changes by this host, which leave `version` as it was */
	struct file_label label;
};

/* A model_fetch is a fill in flight. `content` names the bytes that the file had when it began. */
struct model_fetch {
	bool busy;
	struct fill_reservation reservation;
	struct cache_range content;
};

struct model_record {
	struct segment_entry entry;
	struct segment *segment;
	struct cache_range content;
	struct record_source source;
};

static struct {
	uint64_t seed, rng, fill_serial;
	msec32_t now;
	struct mem_budget budget;
	struct block_index *index;
	struct model_file files[FILES];
	struct model_fetch fetches[FETCHES];

	struct disk_flags disk;
	struct segment segments[SEGMENTS];
	struct model_record records[STEPS]; /* indexed by position */
	uint32_t record_count, placed_count;
} model;

/* These count events over all runs, to show that the runs reach the interesting cases. */
static struct {
	unsigned from_memory, from_disk, joined, late, moved, adopted, written;
} seen;

#define CHECK(holds)                                                                               \
	do {                                                                                       \
		if (!(holds))                                                                      \
			fail_msg("seed %" PRIu64 ": %s", model.seed, #holds);                      \
	} while (0)

static uint32_t
pick(uint32_t limit)
{
	return random_below(&model.rng, limit);
}

static struct model_file *
any_file(void)
{
	return &model.files[pick(FILES)];
}

static struct model_file *
file_of(struct cache_range range)
{
	return &model.files[range.file % FILES];
}

/* A made-up version has the NAS's version in its lower half. */
static struct cache_range
content_of(struct cache_range range)
{
	range.version = (uint32_t)range.version + (file_of(range)->changes << 12);
	return range;
}

static struct cache_range
any_range(const struct model_file *file)
{
	static const uint32_t grains[] = { 1, 1, 512, 4096 };
	uint32_t grain = grains[pick(COUNT(grains))];
	uint32_t start = pick(SPAN / grain) * grain, most = pick(2) ? 4096 : SPAN / 2;
	uint64_t middle = model.seed % 2 == 0 ? BLOCK_SIZE : LARGE_FILE_SIZE;

	return (struct cache_range){ file->key, file->version, middle - SPAN / 2 + start,
				     (1 + pick(most / grain)) * grain };
}

static void
check_record(const struct disk_location *location, struct cache_range wanted)
{
	const struct model_record *record = &model.records[location->position];
	struct cache_range content = content_of(location->range);

	CHECK(location->disk == &model.disk && location->position < model.record_count);
	CHECK(location->number == record->segment->number);
	CHECK(content.file == wanted.file &&
	      (uint32_t)location->range.version == (uint32_t)wanted.version);
	CHECK(record->content.file == content.file && record->content.version == content.version);
	CHECK(record->content.offset == content.offset && record->content.size == content.size);
	CHECK(content.offset <= wanted.offset && range_end(wanted) <= range_end(content));
}

static void
begin_fetch(void)
{
	static const enum fill_reason reasons[] = { FILL_CLIENT, FILL_CLIENT, FILL_READAHEAD,
						    FILL_PRELOAD };
	struct model_fetch *fetch = &model.fetches[pick(FETCHES)];
	const struct model_file *file = any_file();
	struct cache_range range = any_range(file);
	struct fill_spec spec = { .range = range_in_block(range, range.offset, range_end(range)),
				  .label = file->label,
				  .reason = reasons[pick(COUNT(reasons))],
				  .datasets = pick(16) == 0 ? 1U << pick(2) : 0,
				  .needs_disk = pick(2),
				  .is_warm = pick(16) == 0,
				  .fill_id = pick(16) == 0 ? 0 : ++model.fill_serial };

	if (fetch->busy ||
	    admit_reserve(model.index, &spec, model.now, &fetch->reservation) != RESERVE_OK)
		return;
	fetch->busy = true;
	fetch->content = content_of(fetch->reservation.range);
	if (fetch->reservation.location.disk != NULL) {
		check_record(&fetch->reservation.location, fetch->reservation.range);
		return;
	}
	CHECK(fetch->reservation.range.size > 0 &&
	      fetch->reservation.range.offset >= spec.range.offset &&
	      range_end(fetch->reservation.range) <= range_end(spec.range));
}

static void
end_fetch(void)
{
	struct model_fetch *fetch = &model.fetches[pick(FETCHES)];
	struct space_request space = { pick(3), fetch->reservation.label.account,
				       fetch->reservation.label.group,
				       fetch->reservation.spares_written };
	bool is_new = fetch->reservation.location.disk == NULL;
	struct fill_data fill_data = { .unread = pick(2) };

	if (!fetch->busy)
		return;
	fetch->busy = false;
	if (is_new && pick(8) == 0)
		fetch->content.size = 1 + pick(fetch->content.size);
	fill_data.size = fetch->content.size;
	if (pick(10) == 0 ||
	    !block_evict_reserve_quota(model.index, space, fill_data.size, model.now)) {
		admit_cancel(model.index, &fetch->reservation);
		return;
	}
	fill_data.buffer = must(buffer_new(fill_data.size));
	fill_data.data = fill_data.buffer->data;
	write_expected_bytes(fetch->content, fill_data.data);
	fill_data.resident =
		pick(3) > 0 && block_evict_reserve_memory(model.index, space,
							  fill_data_cost(&fill_data), model.now);
	fill_data.writing = is_new && pick(2);
	seen.late += content_of(fetch->reservation.range).version != fetch->content.version;
	admit_insert(model.index, &fetch->reservation, &fill_data, model.now);
	block_evict_release_quota(model.index, space, fill_data.size);
	buffer_release(fill_data.buffer);
}

static void
promote(const struct disk_location *location)
{
	struct model_fetch *fetch = &model.fetches[pick(FETCHES)];
	struct fill_spec spec = { .range = location->range,
				  .label = file_of(location->range)->label,
				  .reason = FILL_PROMOTE,
				  .record = location,
				  .fill_id = ++model.fill_serial };

	if (fetch->busy)
		return;
	fetch->busy =
		admit_reserve(model.index, &spec, model.now, &fetch->reservation) == RESERVE_OK;
	fetch->content = model.records[location->position].content;
}

static void
read_range(void)
{
	const struct model_file *file = any_file();
	struct cache_range range = any_range(file), part = range;
	struct read_plan plan;

	reuse_note_read(&model.index->groups[file->label.group], hash_number(0, file->key),
			model.now);
	read_plan_make(model.index, range, &file->label, model.now, &plan);
	for (const struct read_piece *piece = plan.pieces; piece < plan.pieces + plan.count;
	     piece++) {
		CHECK(piece->offset == part.offset && piece->size > 0);
		part.size = piece->size;
		if (piece->buffer != NULL) {
			CHECK(has_expected_bytes(content_of(part), piece->data));
			seen.from_memory++;
		} else {
			CHECK(plan.on_disk && model.disk.readable);
			check_record(&piece->location, part);
			seen.from_disk++;
		}
		part.offset += part.size;
	}
	CHECK(part.offset == (plan.status == PLAN_FOUND ? range_end(range) : range.offset));
	seen.joined += plan.count > 1;
	read_plan_clear(&plan);
}

/* Changes a file on the NAS, or through this host within one tick of the NAS's clock. */
static void
change_file(void)
{
	struct model_file *file = any_file();

	if (pick(2)) {
		file->version++;
	} else {
		file->changes++;
		index_invalidate_file(model.index, file->key, model.now);
		CHECK(!index_has_file(model.index, file->key));
	}
}

static void
store_write(const struct model_file *file, uint64_t version)
{
	struct cache_range range = any_range(file);
	struct fill_spec spec = { .label = file->label,
				  .reason = FILL_WRITTEN,
				  .fill_id = ++model.fill_serial };
	struct space_request space = { EVICT_NOTHING, file->label.account, file->label.group,
				       false };
	struct fill_reservation reservation;
	struct fill_data fill_data = { .writing = pick(2) };

	range.version = version;
	spec.range = range_in_block(range, range.offset, range_end(range));
	if (admit_reserve(model.index, &spec, model.now, &reservation) != RESERVE_OK)
		return;
	fill_data.size = spec.range.size;
	fill_data.buffer = must(buffer_new(fill_data.size));
	fill_data.data = fill_data.buffer->data;
	write_expected_bytes(content_of(spec.range), fill_data.data);
	fill_data.resident = block_evict_reserve_memory(model.index, space,
							fill_data_cost(&fill_data), model.now);
	admit_insert(model.index, &reservation, &fill_data, model.now);
	buffer_release(fill_data.buffer);
}

/* Writes a new version of a file through this host, and keeps parts of it. */
static void
write_file(void)
{
	struct model_file *file = any_file();
	uint64_t made_up = (uint64_t)WRITTEN_VERSION_TAG << 32 | ++file->version;

	for (uint32_t left = 1 + pick(6); left > 0; left--)
		store_write(file, made_up);
	seen.written += index_confirm_written(model.index, file->key, made_up, file->version);
}

static void
move_file(void)
{
	struct file_label *label = &any_file()->label;

	label->group = (uint16_t)pick(GROUPS);
	label->account = label->group % 2;
	label->digest = (struct path_digest){ { (uint16_t)(1 + label->group) } };
}

static struct model_record *
add_record(struct segment_entry entry, struct cache_range content, struct record_source source)
{
	struct model_record *record = &model.records[model.record_count];

	entry.position = model.record_count++;
	*record = (struct model_record){ entry, &model.segments[pick(SEGMENTS)], content, source };
	return record;
}

static void
begin_write(void)
{
	struct cache_range range = any_range(any_file());
	struct locked_shard locked = index_lock_file(model.index, range.file);
	struct segment_entry entry = { 0 };
	struct record_source source;
	struct buffer *buffer;
	struct extent_cursor cursor;
	const char *data;

	if (index_seek(&locked, range.offset, &cursor))
		range = cursor_range(cursor);
	index_unlock_file(&locked);
	entry.range = range;
	if (pick(2))
		index_disk_begin_write(model.index, range);
	if (pick(8) == 0)
		index_disk_cancel_write(model.index, range, model.now);
	if ((buffer = index_disk_get_data(model.index, &entry, &data, &source)) == NULL)
		return;
	CHECK(has_expected_bytes(content_of(range), data));
	add_record(entry, content_of(range), source);
	buffer_release(buffer);
}

static void
end_write(void)
{
	const struct model_record *record = &model.records[model.placed_count];

	if (model.placed_count == model.record_count)
		return;
	model.placed_count++;
	index_disk_end_write(model.index, &record->entry, record->segment, record->source,
			     model.now);
}

static void
collect_record(void)
{
	const struct model_record *record;
	struct disk_location location;
	struct segment_entry entry;
	uint32_t idle;
	bool live;

	if (model.placed_count == 0)
		return;
	record = &model.records[model.placed_count - 1 - pick(MIN(model.placed_count, 16))];
	entry = record->entry;
	location = (struct disk_location){ &model.disk, record->segment->number, entry.position,
					   entry.range };
	live = index_disk_refresh_entry(model.index, &entry, record->segment);
	CHECK(live == (index_disk_record_status(model.index, &entry, record->segment,
						(struct space_request){ 0 }, false, model.now,
						&idle) != RECORD_DEAD));
	if (pick(8) == 0) {
		CHECK(index_disk_drop_record(model.index, &location) == live);
		CHECK(!index_disk_refresh_entry(model.index, &entry, record->segment));
	} else if (pick(2)) {
		promote(&location);
	} else if (live && model.placed_count == model.record_count) {
		/*
		 * Move the record as disk_gc does, which is only after all writes have been
		 * flushed.
		 */
		add_record(entry, record->content, (struct record_source){ record->segment, 0 });
		seen.moved++;
	}
}

/* Loads a record as if an earlier run had left it on the disk. */
static void
load_old_record(void)
{
	const struct model_file *file = any_file();
	struct cache_range range = any_range(file);
	struct segment_entry entry = { .digest = file->label.digest };
	const struct model_record *record;

	if (model.placed_count < model.record_count)
		return;
	range.version -= pick(4) == 0;
	entry.range = range_in_block(range, range.offset, range_end(range));
	record = add_record(entry, content_of(entry.range), (struct record_source){ 0 });
	model.placed_count++;
	index_disk_load_record(model.index, &record->entry, record->segment, &file->label,
			       model.now);
	entry = record->entry;
	seen.adopted += index_disk_refresh_entry(model.index, &entry, record->segment);
}

static void
run_sweep(void)
{
	struct segment *segment = &model.segments[pick(SEGMENTS)];
	struct path_digest top = { { (uint16_t)(1 + pick(GROUPS)) } };
	struct dataset_usage usage;

	switch (pick(6)) {
	case 0:
		sweep_drop_tree(model.index, 0, top, pick(4));
		break;
	case 1:
		sweep_unmark(model.index, 1);
		sweep_count_datasets(model.index, &usage);
		CHECK(usage.datasets[0].files == 0 && usage.datasets[0].bytes == 0);
		break;
	case 2:
		sweep_make_quota_room(model.index, (struct cache_usage[]){ { 0, 0 }, { 1, SPAN } });
		break;
	case 3:
		sweep_drop_records(model.index, &model.disk, segment);
		CHECK(segment->live == 0);
		break;
	case 4:
		model.index->pinned = model.index->protected = pick(4);
		break;
	default:
		model.disk.readable = pick(4) > 0;
	}
}

static void
advance_clock(void)
{
	model.now += pick(pick(8) == 0 ? 20 * MSEC32_SECOND : 100);
	block_evict_expired(model.index, model.now);
	block_evict_for_index(model.index, model.now);
}

struct model_sums {
	uint64_t files, resident, lent, listed, written;
	uint64_t groups[GROUPS][REUSE_TIERS], accounts[2], live[SEGMENTS];
};

static void
count_extent(const struct cached_file *file, const struct extent *extent, struct model_sums *sums)
{
	uint64_t *group = sums->groups[file->label.group];
	const struct mem_copy *copy = extent->copy;

	CHECK(extent->size > 0 && (copy != NULL || extent->segment != NULL));
	if (extent_is_kept(extent)) {
		group[TIER_ANY] += extent->size;
		sums->accounts[file->label.account] += extent->size;
	}
	if (extent->segment != NULL) {
		group[TIER_DISK] += extent->size;
		sums->live[extent->segment->number] +=
			segment_record_size(extent->size) + SEGMENT_ENTRY_SIZE;
	}
	if (copy == NULL)
		return;
	group[TIER_MEMORY] += copy->resident ? extent->size : 0;
	*(copy->resident ? &sums->resident : &sums->lent) += copy->cost;
	sums->written += extent->written && copy->resident && !copy->writing ? copy->cost : 0;
	sums->listed += copy->resident || (copy->buffer != NULL && !copy->writing);
}

static void
count_file(const struct cached_file *file, struct model_sums *sums)
{
	const struct cached_block *block;
	uint64_t written = 0;

	sums->files++;
	LIST_FOREACH(block, &file->blocks, siblings) {
		uint32_t end = 0;

		for (uint32_t i = 0; i < block->count; i++) {
			CHECK(block->extents[i].start >= end);
			end = block->extents[i].start + block->extents[i].size;
			count_extent(file, &block->extents[i], sums);
			written += block->extents[i].written ? block->extents[i].size : 0;
		}
		CHECK(end > 0 && end <= BLOCK_SIZE);
	}
	CHECK(written == (file->large != NULL ? file->large->written_bytes : 0));
	CHECK(file->large == NULL ||
	      file->large->written_in ==
		      (written > 0 ? &model.index->accounts[file->label.account] : NULL));
}

static void
recount(void)
{
	struct block_index *index = model.index;
	struct model_sums sums = { 0 };

	for (size_t i = 0; i < FILES; i++) {
		struct locked_shard locked = index_lock_file(index, model.files[i].key);

		if (locked.file != NULL)
			count_file(locked.file, &sums);
		index_unlock_file(&locked);
	}
	for (size_t i = 0; i < FETCHES; i++)
		sums.lent += model.fetches[i].busy ? model.fetches[i].reservation.borrowed : 0;
	CHECK(index->files == sums.files && index->resident == sums.resident);
	CHECK(model.budget.used == sums.lent);
	for (size_t state = 0; state < COPY_BUSY; state++)
		sums.listed -= index->list_sizes[state];
	CHECK(sums.listed == 0 && index->written == sums.written);
	for (size_t tier = 0; tier < REUSE_TIERS; tier++) {
		uint64_t total = 0;

		for (size_t i = 0; i < GROUPS; i++) {
			CHECK(index->groups[i].cached[tier] == sums.groups[i][tier]);
			total += sums.groups[i][tier];
		}
		CHECK(index->cached[tier] == total);
	}
	for (size_t i = 0; i < COUNT(sums.accounts); i++)
		CHECK(index->accounts[i].cached == sums.accounts[i] &&
		      index->accounts[i].reserved == 0);
	for (size_t i = 0; i < SEGMENTS; i++)
		CHECK(model.segments[i].live == sums.live[i]);
}

static void
begin_run(uint64_t seed)
{
	memset(&model, 0, sizeof(model));
	model.seed = seed;
	model.rng = seed << 32;
	model.now = UINT32_MAX - MSEC32_MINUTE;
	mem_budget_init(&model.budget, (128U << 10) << pick(3));
	model.index = index_new((32U << 10) << pick(4), &model.budget);
	model.index->accounts[1].quota = UINT64_C(2) * SPAN;
	model.disk.readable = true;
	for (uint32_t i = 0; i < SEGMENTS; i++)
		model.segments[i] = (struct segment){ .disk = &model.disk, .number = i };
	/*
	 * All files are in one shard, and each one's second block has the same hash as the next
	 * one's first.
	 */
	for (size_t i = 0; i < FILES; i++)
		model.files[i] =
			(struct model_file){ .key = (seed % 1024) * FILES + i, .version = 1 };
}

static void
end_run(void)
{
	for (size_t i = 0; i < FETCHES; i++) {
		if (model.fetches[i].busy)
			admit_cancel(model.index, &model.fetches[i].reservation);
		model.fetches[i].busy = false;
	}
	sweep_drop_tree(model.index, 0, (struct path_digest){ 0 }, 0);
	recount();
	CHECK(model.index->files == 0 && model.index->bytes == 0 && model.budget.used == 0);
	index_free(model.index);
}

static void
take_step(void)
{
	static const struct {
		void (*act)(void);
		uint32_t percent;
	} acts[] = { { begin_fetch, 20 },   { end_fetch, 20 },      { read_range, 24 },
		     { write_file, 1 },     { begin_write, 10 },    { end_write, 7 },
		     { collect_record, 6 }, { load_old_record, 3 }, { change_file, 3 },
		     { move_file, 1 },      { run_sweep, 1 },       { advance_clock, 4 } };
	size_t i = 0;

	for (uint32_t left = pick(100); left >= acts[i].percent; i++)
		left -= acts[i].percent;
	acts[i].act();
}

static void
only_right_bytes_are_served_and_the_sums_agree(void **state)
{
	const char *wanted = getenv("BLOCKS_SEEDS");
	uint64_t seeds = wanted != NULL ? strtoul(wanted, NULL, 10) : 40;

	(void)state;
	for (uint64_t seed = 1; seed <= seeds; seed++) {
		begin_run(seed);
		for (unsigned step = 0; step < STEPS; step++) {
			take_step();
			recount();
		}
		end_run();
	}
	assert_true(seen.from_memory > 50 * seeds && seen.from_disk > 10 * seeds);
	assert_true(seen.joined > 10 * seeds);
	assert_true(seen.late > seeds && seen.moved > seeds && seen.written > seeds &&
		    seen.adopted > seeds);
}

static void
a_reply_from_before_our_change_is_kept_out(void **state)
{
	struct fill_spec spec = { .range = { 1, 1, 0, 100 }, .fill_id = 1, .sent_at = 50 };
	struct fill_reservation reservation;

	(void)state;
	begin_run(0);
	index_invalidate_file(model.index, 1, 50);
	assert_int_equal(admit_reserve(model.index, &spec, 0, &reservation), RESERVE_NO_ROOM);
	spec.sent_at = 51;
	assert_int_equal(admit_reserve(model.index, &spec, 0, &reservation), RESERVE_OK);
	admit_cancel(model.index, &reservation);
	end_run();
}

/*
 * The NAS's clock is coarse, so the range and the version may be the same after this host's change.
 */
static void
late_data_does_not_fill_a_newer_reservation(void **state)
{
	struct fill_spec spec = { .range = { 1, 1, 0, 100 } };
	struct buffer *buffer = must(buffer_new(spec.range.size));
	struct fill_data fill_data = { buffer, buffer->data, buffer->size, .writing = true };
	struct segment_entry entry = { .range = spec.range };
	struct record_source source;
	struct fill_reservation reservations[3];
	const char *data;

	(void)state;
	begin_run(0);
	for (size_t i = 0; i < COUNT(reservations); i++) {
		spec.fill_id++;
		index_invalidate_file(model.index, 1, 1);
		assert_int_equal(admit_reserve(model.index, &spec, 0, &reservations[i]),
				 RESERVE_OK);
		if (i > 0)
			continue;
		assert_true(admit_insert(model.index, &reservations[i], &fill_data, 0));
		buffer_release(must(index_disk_get_data(model.index, &entry, &data, &source)));
	}
	assert_false(admit_insert(model.index, &reservations[1], &fill_data, 0));
	assert_true(admit_insert(model.index, &reservations[2], &fill_data, 0));
	index_disk_end_write(model.index, &entry, &model.segments[0], source, 0);
	assert_false(index_disk_refresh_entry(model.index, &entry, &model.segments[0]));
	assert_true(model.segments[0].dirty);
	buffer_release(buffer);
	end_run();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_right_bytes_are_served_and_the_sums_agree),
		cmocka_unit_test(a_reply_from_before_our_change_is_kept_out),
		cmocka_unit_test(late_data_does_not_fill_a_newer_reservation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
