/*
 * Random work on the index, as readers, writers and a disk would do it, with much of it under way
 * at once. Whatever is served must be the bytes of its file, version and offset, and every sum must
 * agree with a recount. BLOCKS_SEEDS sets the number of runs.
 */
#include "tests/unit/nfs/check.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/blocks/evict.h"
#include "proxy/blocks/lot.h"
#include "proxy/blocks/plan.h"
#include "proxy/blocks/records.h"
#include "proxy/blocks/sweep.h"
#include "tests/unit/blocks/dice.h"

#define STEPS 4000
#define FILES 6
#define GROUPS 3
#define SEGMENTS 3
#define SLOTS 6

/* Ranges lie about the end of a file's first block, or about where it becomes a large one. */
#define SPAN 24576U

struct model_file {
	uint64_t key;
	uint64_t version;
	uint64_t changes; /* ours, which may leave the version as it was */
	struct label label;
};

/* A fetch that is under way. It has the bytes that the file had when it began. */
struct fetch {
	bool busy;
	struct lot lot;
	struct range content;
};

struct record {
	struct index_entry entry;
	struct segment *segment;
	struct range content;
	struct provenance from;
};

static struct {
	uint64_t seed, dice, tickets;
	moment now;
	struct mem_budget budget;
	struct index *index;
	struct model_file files[FILES];
	struct fetch fetches[SLOTS];

	struct shelf shelf;
	struct segment segments[SEGMENTS];
	struct record records[STEPS]; /* by position */
	uint32_t record_count, placed_count;
} model;

/* Over all runs, to show that they get somewhere. */
static struct {
	unsigned from_memory, from_disk, joined, late, moved, adopted;
} seen;

#define CHECK(holds)                                                                               \
	do {                                                                                       \
		if (!(holds))                                                                      \
			fail_msg("seed %" PRIu64 ": %s", model.seed, #holds);                      \
	} while (0)

static uint32_t
pick(uint32_t sides)
{
	return roll(&model.dice, sides);
}

static struct model_file *
any_file(void)
{
	return &model.files[pick(FILES)];
}

static struct model_file *
file_of(struct range range)
{
	return &model.files[range.file % FILES];
}

static struct range
content_of(struct range range)
{
	range.version += file_of(range)->changes << 12;
	return range;
}

static struct range
any_range(const struct model_file *file)
{
	static const uint32_t grains[] = { 1, 1, 512, 4096 };
	uint32_t grain = grains[pick(COUNT(grains))];
	uint32_t start = pick(SPAN / grain) * grain, most = pick(2) ? 4096 : SPAN / 2;
	uint64_t middle = model.seed % 2 == 0 ? BLOCK_SIZE : LARGE_FILE_SIZE;

	return (struct range){ file->key, file->version, middle - SPAN / 2 + start,
			       (1 + pick(most / grain)) * grain };
}

static void
check_record(const struct location *location, struct range wanted)
{
	const struct record *record = &model.records[location->position];
	struct range content = content_of(location->range);

	CHECK(location->shelf == &model.shelf && location->position < model.record_count);
	CHECK(location->number == record->segment->number);
	CHECK(content.file == wanted.file && location->range.version == wanted.version);
	CHECK(record->content.file == content.file && record->content.version == content.version);
	CHECK(record->content.offset == content.offset && record->content.size == content.size);
	CHECK(content.offset <= wanted.offset && range_end(wanted) <= range_end(content));
}

static void
stake(void)
{
	static const enum errand errands[] = { FOR_CLIENT, FOR_CLIENT, FOR_STREAM, FOR_KEEPS };
	struct fetch *fetch = &model.fetches[pick(SLOTS)];
	const struct model_file *file = any_file();
	struct range range = any_range(file);
	struct wish wish = { .range = range_in_block(range, range.offset, range_end(range)),
			     .label = file->label,
			     .errand = errands[pick(COUNT(errands))],
			     .datasets = pick(16) == 0 ? 1U << pick(2) : 0,
			     .on_disk = pick(2),
			     .ticket = pick(16) == 0 ? 0 : ++model.tickets };

	if (fetch->busy || lot_stake(model.index, &wish, model.now, &fetch->lot) != STAKED)
		return;
	fetch->busy = true;
	fetch->content = content_of(fetch->lot.range);
	if (fetch->lot.location.shelf != NULL) {
		check_record(&fetch->lot.location, fetch->lot.range);
		return;
	}
	CHECK(fetch->lot.range.size > 0 && fetch->lot.range.offset >= wish.range.offset &&
	      range_end(fetch->lot.range) <= range_end(wish.range));
}

static void
fill(void)
{
	struct fetch *fetch = &model.fetches[pick(SLOTS)];
	struct claim claim = { pick(3), fetch->lot.label.account, fetch->lot.label.group };
	bool is_new = fetch->lot.location.shelf == NULL;
	struct harvest harvest = { .unread = pick(2) };

	if (!fetch->busy)
		return;
	fetch->busy = false;
	if (is_new && pick(8) == 0)
		fetch->content.size = 1 + pick(fetch->content.size);
	harvest.size = fetch->content.size;
	if (pick(10) == 0 || !evict_take_quota(model.index, claim, harvest.size, model.now)) {
		lot_abandon(model.index, &fetch->lot);
		return;
	}
	harvest.buffer = must(buffer_new(harvest.size));
	harvest.data = harvest.buffer->data;
	write_bytes(fetch->content, harvest.data);
	harvest.resident = pick(3) > 0 &&
			   evict_take_memory(model.index, claim, harvest_cost(&harvest), model.now);
	harvest.writing = is_new && pick(2);
	seen.late += content_of(fetch->lot.range).version != fetch->content.version;
	lot_fill(model.index, &fetch->lot, &harvest, model.now);
	evict_return_quota(model.index, claim, harvest.size);
	buffer_release(harvest.buffer);
}

static void
promote(const struct location *location)
{
	struct fetch *fetch = &model.fetches[pick(SLOTS)];
	struct wish wish = { .range = location->range,
			     .label = file_of(location->range)->label,
			     .errand = FOR_MEMORY,
			     .record = location,
			     .ticket = ++model.tickets };

	if (fetch->busy)
		return;
	fetch->busy = lot_stake(model.index, &wish, model.now, &fetch->lot) == STAKED;
	fetch->content = model.records[location->position].content;
}

static void
serve(void)
{
	const struct model_file *file = any_file();
	struct range range = any_range(file), part = range;
	struct plan plan;

	reuse_note(&model.index->groups[file->label.group], scatter(0, file->key), model.now);
	plan_make(model.index, range, &file->label, model.now, &plan);
	for (const struct piece *piece = plan.pieces; piece < plan.pieces + plan.count; piece++) {
		CHECK(piece->offset == part.offset && piece->size > 0);
		part.size = piece->size;
		if (piece->buffer != NULL) {
			CHECK(has_bytes(content_of(part), piece->data));
			seen.from_memory++;
		} else {
			CHECK(plan.on_disk && model.shelf.readable);
			check_record(&piece->location, part);
			seen.from_disk++;
		}
		part.offset += part.size;
	}
	CHECK(part.offset == (plan.finding == FOUND ? range_end(range) : range.offset));
	seen.joined += plan.count > 1;
	plan_clear(&plan);
}

/* Behind our back, or by us within one tick of the NAS's clock. */
static void
change(void)
{
	struct model_file *file = any_file();

	if (pick(2)) {
		file->version++;
	} else {
		file->changes++;
		index_forget_file(model.index, file->key, model.now);
		CHECK(!index_has_file(model.index, file->key));
	}
}

static void
move_file(void)
{
	struct label *label = &any_file()->label;

	label->group = (uint16_t)pick(GROUPS);
	label->account = label->group % 2;
	label->lineage = (struct path_digest){ { (uint16_t)(1 + label->group) } };
}

static struct record *
add_record(struct index_entry entry, struct range content, struct provenance from)
{
	struct record *record = &model.records[model.record_count];

	entry.position = model.record_count++;
	*record = (struct record){ entry, &model.segments[pick(SEGMENTS)], content, from };
	return record;
}

static void
begin_write(void)
{
	struct range range = any_range(any_file());
	struct stop stop = index_enter(model.index, range.file);
	struct index_entry entry = { 0 };
	struct provenance from;
	struct buffer *buffer;
	struct cursor cursor;
	const char *data;

	if (stop_seek(&stop, range.offset, &cursor))
		range = cursor_range(cursor);
	index_leave(&stop);
	entry.range = range;
	if (pick(2))
		records_await(model.index, range);
	if (pick(8) == 0)
		records_decline(model.index, range, model.now);
	if ((buffer = records_borrow(model.index, &entry, &data, &from)) == NULL)
		return;
	CHECK(has_bytes(content_of(range), data));
	add_record(entry, content_of(range), from);
	buffer_release(buffer);
}

static void
end_write(void)
{
	const struct record *record = &model.records[model.placed_count];

	if (model.placed_count == model.record_count)
		return;
	model.placed_count++;
	records_place(model.index, &record->entry, record->segment, record->from, model.now);
}

static void
tend_record(void)
{
	const struct record *record;
	struct location location;
	struct index_entry entry;
	uint32_t idle;
	bool live;

	if (model.placed_count == 0)
		return;
	record = &model.records[model.placed_count - 1 - pick(MIN(model.placed_count, 16))];
	entry = record->entry;
	location = (struct location){ &model.shelf, record->segment->number, entry.position,
				      entry.range };
	live = records_refresh(model.index, &entry, record->segment);
	CHECK(live == (records_judge(model.index, &entry, record->segment, (struct claim){ 0 },
				     false, model.now, &idle) != FATE_DEAD));
	if (pick(8) == 0) {
		CHECK(records_lose(model.index, &location) == live);
		CHECK(!records_refresh(model.index, &entry, record->segment));
	} else if (pick(2)) {
		promote(&location);
	} else if (live && model.placed_count == model.record_count) {
		/* As a disk's steward, which has flushed before it moves any. */
		add_record(entry, record->content, (struct provenance){ record->segment, 0 });
		seen.moved++;
	}
}

/* A record of an earlier run. */
static void
adopt(void)
{
	const struct model_file *file = any_file();
	struct range range = any_range(file);
	struct index_entry entry = { .lineage = file->label.lineage };
	const struct record *record;

	if (model.placed_count < model.record_count)
		return;
	range.version -= pick(4) == 0;
	entry.range = range_in_block(range, range.offset, range_end(range));
	record = add_record(entry, content_of(entry.range), (struct provenance){ 0 });
	model.placed_count++;
	records_adopt(model.index, &record->entry, record->segment, &file->label, model.now);
	entry = record->entry;
	seen.adopted += records_refresh(model.index, &entry, record->segment);
}

static void
sweep(void)
{
	struct segment *segment = &model.segments[pick(SEGMENTS)];
	struct path_digest top = { { (uint16_t)(1 + pick(GROUPS)) } };
	struct census census;

	switch (pick(6)) {
	case 0:
		sweep_tree(model.index, 0, top, pick(4));
		break;
	case 1:
		sweep_marks(model.index, 1);
		sweep_census(model.index, &census);
		CHECK(census.datasets[0].files == 0 && census.datasets[0].bytes == 0);
		break;
	case 2:
		sweep_quotas(model.index, (struct amount[]){ { 0, 0 }, { 1, SPAN } });
		break;
	case 3:
		sweep_records(model.index, &model.shelf, segment);
		CHECK(segment->live == 0);
		break;
	case 4:
		model.index->pinned = model.index->protected = pick(4);
		break;
	default:
		model.shelf.readable = pick(4) > 0;
	}
}

static void
pass_time(void)
{
	model.now += pick(pick(8) == 0 ? 20 * MOMENT_SECOND : 100);
	evict_old_guests(model.index, model.now);
	evict_for_index(model.index, model.now);
}

struct sums {
	uint64_t files, resident, lent, listed;
	uint64_t groups[GROUPS][REUSE_TIERS], accounts[2], live[SEGMENTS];
};

static void
count_extent(const struct file *file, const struct extent *extent, struct sums *sums)
{
	uint64_t *group = sums->groups[file->label.group];
	const struct copy *copy = extent->copy;

	CHECK(extent->size > 0 && (copy != NULL || extent->segment != NULL));
	if (extent_is_kept(extent)) {
		group[TIER_ANY] += extent->size;
		sums->accounts[file->label.account] += extent->size;
	}
	if (extent->segment != NULL) {
		group[TIER_DISK] += extent->size;
		sums->live[extent->segment->number] +=
			record_size(extent->size) + SEGMENT_ENTRY_SIZE;
	}
	if (copy == NULL)
		return;
	group[TIER_MEMORY] += copy->resident ? extent->size : 0;
	*(copy->resident ? &sums->resident : &sums->lent) += copy->cost;
	sums->listed += copy->resident || (copy->buffer != NULL && !copy->writing);
}

static void
count_file(const struct file *file, struct sums *sums)
{
	const struct block *block;

	sums->files++;
	LIST_FOREACH(block, &file->blocks, siblings) {
		uint32_t end = 0;

		for (uint32_t i = 0; i < block->count; i++) {
			CHECK(block->extents[i].start >= end);
			end = block->extents[i].start + block->extents[i].size;
			count_extent(file, &block->extents[i], sums);
		}
		CHECK(end > 0 && end <= BLOCK_SIZE);
	}
}

static void
recount(void)
{
	struct index *index = model.index;
	struct sums sums = { 0 };

	for (size_t i = 0; i < FILES; i++) {
		struct stop stop = index_enter(index, model.files[i].key);

		if (stop.file != NULL)
			count_file(stop.file, &sums);
		index_leave(&stop);
	}
	for (size_t i = 0; i < SLOTS; i++)
		sums.lent += model.fetches[i].busy ? model.fetches[i].lot.borrowed : 0;
	CHECK(index->files == sums.files && index->resident == sums.resident);
	CHECK(model.budget.used == sums.lent);
	CHECK(index->list_sizes[0] + index->list_sizes[1] + index->list_sizes[2] == sums.listed);
	for (size_t tier = 0; tier < REUSE_TIERS; tier++) {
		uint64_t total = 0;

		for (size_t i = 0; i < GROUPS; i++) {
			CHECK(index->groups[i].held[tier] == sums.groups[i][tier]);
			total += sums.groups[i][tier];
		}
		CHECK(index->held[tier] == total);
	}
	for (size_t i = 0; i < COUNT(sums.accounts); i++)
		CHECK(index->accounts[i].held == sums.accounts[i] &&
		      index->accounts[i].promised == 0);
	for (size_t i = 0; i < SEGMENTS; i++)
		CHECK(model.segments[i].live == sums.live[i]);
}

static void
begin_run(uint64_t seed)
{
	memset(&model, 0, sizeof(model));
	model.seed = seed;
	model.dice = seed << 32;
	model.now = UINT32_MAX - MOMENT_MINUTE;
	mem_budget_init(&model.budget, (128U << 10) << pick(3));
	model.index = index_new((32U << 10) << pick(4), &model.budget);
	model.index->accounts[1].quota = UINT64_C(2) * SPAN;
	model.shelf.readable = true;
	for (uint32_t i = 0; i < SEGMENTS; i++)
		model.segments[i] = (struct segment){ .shelf = &model.shelf, .number = i };
	/* All in one shard, and one's second block has the hash of the next one's first. */
	for (size_t i = 0; i < FILES; i++)
		model.files[i] =
			(struct model_file){ .key = (seed % 1024) * FILES + i, .version = 1 };
}

static void
end_run(void)
{
	for (size_t i = 0; i < SLOTS; i++) {
		if (model.fetches[i].busy)
			lot_abandon(model.index, &model.fetches[i].lot);
		model.fetches[i].busy = false;
	}
	sweep_tree(model.index, 0, (struct path_digest){ 0 }, 0);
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
	} acts[] = { { stake, 20 },    { fill, 20 },       { serve, 25 },   { begin_write, 10 },
		     { end_write, 7 }, { tend_record, 6 }, { adopt, 3 },    { change, 3 },
		     { move_file, 1 }, { sweep, 1 },       { pass_time, 4 } };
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
	assert_true(seen.late > seeds && seen.moved > seeds && seen.adopted > seeds);
}

static void
a_reply_from_before_our_change_is_kept_out(void **state)
{
	struct wish wish = { .range = { 1, 1, 0, 100 }, .ticket = 1, .sent_at = 50 };
	struct lot lot;

	(void)state;
	begin_run(0);
	index_forget_file(model.index, 1, 50);
	assert_int_equal(lot_stake(model.index, &wish, 0, &lot), STAKE_NO_ROOM);
	wish.sent_at = 51;
	assert_int_equal(lot_stake(model.index, &wish, 0, &lot), STAKED);
	lot_abandon(model.index, &lot);
	end_run();
}

/* The NAS's clock is coarse, so the range and version may be the same after our change. */
static void
late_data_does_not_pass_for_its_successor(void **state)
{
	struct wish wish = { .range = { 1, 1, 0, 100 } };
	struct buffer *buffer = must(buffer_new(wish.range.size));
	struct harvest harvest = { buffer, buffer->data, buffer->size, .writing = true };
	struct index_entry entry = { .range = wish.range };
	struct provenance from;
	struct lot lots[3];
	const char *data;

	(void)state;
	begin_run(0);
	for (size_t i = 0; i < COUNT(lots); i++) {
		wish.ticket++;
		index_forget_file(model.index, 1, 1);
		assert_int_equal(lot_stake(model.index, &wish, 0, &lots[i]), STAKED);
		if (i > 0)
			continue;
		assert_true(lot_fill(model.index, &lots[i], &harvest, 0));
		buffer_release(must(records_borrow(model.index, &entry, &data, &from)));
	}
	assert_false(lot_fill(model.index, &lots[1], &harvest, 0));
	assert_true(lot_fill(model.index, &lots[2], &harvest, 0));
	records_place(model.index, &entry, &model.segments[0], from, 0);
	assert_false(records_refresh(model.index, &entry, &model.segments[0]));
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
		cmocka_unit_test(late_data_does_not_pass_for_its_successor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
