#include "tests/unit/blocks/jobs.h"

#include <assert.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/blocks/admit.h"
#include "proxy/blocks/plan.h"
#include "proxy/disks/disks.h"
#include "tests/unit/blocks/dice.h"

static const uint32_t kibibytes[] = { 128, 4, 8, 20, 32, 64, 256, 512 };

#define SIZES (sizeof(kibibytes) / sizeof(kibibytes[0]))

static struct {
	int64_t now;
	uint64_t seed, dice;
	struct mem_budget budget;
	struct block_parts parts;
	struct buffer *buffers[SIZES]; /* all files of a size share one */
} world;

int64_t
clock_now(void)
{
	return world.now;
}

struct index *
jobs_open(unsigned files, uint64_t seed, int64_t now)
{
	static const struct config diskless;

	world.now = now;
	world.seed = seed;
	world.dice = seed << 32;
	mem_budget_init(&world.budget, CONFIG_MIN_BUFFERS);
	world.parts.index = index_new(files * JOB_FILE_SIZE, &world.budget);
	world.parts.disks = disks_open(&diskless, world.parts.index, NULL);
	for (size_t i = 0; i < SIZES; i++)
		world.buffers[i] = must(buffer_new(kibibytes[i] << 10));
	return world.parts.index;
}

void
jobs_close(void)
{
	index_free(world.parts.index);
	disks_free(world.parts.disks);
	for (size_t i = 0; i < SIZES; i++)
		buffer_release(world.buffers[i]);
}

static struct buffer *
buffer_for(const struct job *job, unsigned file)
{
	return world.buffers[job->mixed ? file % SIZES : 0];
}

static struct wish
wish_for(const struct job *job, unsigned file)
{
	return (struct wish){ .range = { scatter((uint64_t)job->dataset << 32 | file, world.seed),
					 1, 0, buffer_for(job, file)->size },
			      .label = { .account = job->account,
					 .group = job->burst > 0 ? file / job->burst : job->group },
			      .ticket = ++world.parts.tickets };
}

static bool
fetch(const struct wish *wish, struct buffer *buffer, enum urge urge)
{
	struct harvest harvest = { .buffer = buffer, .data = buffer->data, .size = buffer->size };
	struct lot lot;

	return lot_stake(world.parts.index, wish, moment_now(), &lot) == STAKED &&
	       admit_harvest(&world.parts, &lot, harvest, urge);
}

/* In the order of proxy/blocks/reading.c. Returns whether it hit. */
static bool
read_file(const struct job *job, unsigned file)
{
	struct index *index = world.parts.index;
	struct wish wish = wish_for(job, file);
	const struct account *account = &index->accounts[job->account];
	struct plan plan;

	plan_make(index, wish.range, &wish.label, moment_now(), &plan);
	plan_clear(&plan);
	if (plan.finding != FOUND)
		fetch(&wish, buffer_for(job, file), URGE_LIVE);
	reuse_note(&index->groups[wish.label.group], scatter(0, wish.range.file), moment_now());
	assert(index->resident + index->bytes <= index->memory_limit);
	assert(account->quota == CONFIG_UNLIMITED || account->held <= account->quota);
	return plan.finding == FOUND;
}

static void
shuffle(struct job *job)
{
	for (unsigned i = 0; i < job->files / MAX(job->burst, 1); i++) {
		unsigned other = roll(&world.dice, i + 1);

		job->order[i] = job->order[other];
		job->order[other] = (uint16_t)i;
	}
}

static void
step(struct job *job)
{
	unsigned burst = MAX(job->burst, 1), file;
	bool hit;

	if (job->done == 0)
		shuffle(job);
	file = job->order[job->done / burst] * burst + job->done % burst;
	job->done++;
	world.now = MAX(world.now, job->due);
	hit = read_file(job, file);
	job->due = world.now + job->epoch / job->files * (hit ? 1 : MAX(job->drag, 1));
	job->bytes += buffer_for(job, file)->size;
	job->hit_bytes += hit ? buffer_for(job, file)->size : 0;
	if (job->done < job->files)
		return;
	assert(job->epochs < JOB_MAX_EPOCHS);
	job->percent[job->epochs++] = (unsigned)(100 * job->hit_bytes / job->bytes);
	job->done = 0;
	job->bytes = job->hit_bytes = 0;
}

void
jobs_run(struct job *job, unsigned epochs, struct job *beside)
{
	for (epochs += job->epochs; job->epochs < epochs;)
		step(beside != NULL && beside->due < job->due ? beside : job);
}

void
jobs_pause(int64_t span)
{
	world.now += span;
}

unsigned
jobs_warm(const struct job *job, uint64_t datasets)
{
	unsigned kept = 0;

	for (unsigned file = 0; file < job->files; file++) {
		struct wish wish = wish_for(job, file);

		wish.errand = FOR_KEEPS;
		wish.datasets = datasets;
		kept += fetch(&wish, buffer_for(job, file), URGE_FORCE);
	}
	return kept;
}

unsigned
jobs_cached(const struct job *job)
{
	unsigned cached = 0;

	for (unsigned file = 0; file < job->files; file++)
		cached += index_has_file(world.parts.index, wish_for(job, file).range.file);
	return cached;
}
