#include "tests/unit/blocks/training_job.h"

#include <assert.h>
#include <sys/param.h>

#include "proxy/blocks/admit.h"
#include "proxy/blocks/disks.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/lib/memory.h"
#include "tests/unit/blocks/test_data.h"

static const uint32_t kibibytes[] = { 128, 4, 8, 20, 32, 64, 256, 512 };

#define SIZES (sizeof(kibibytes) / sizeof(kibibytes[0]))

static struct {
	int64_t now;
	uint64_t seed, rng;
	struct mem_budget budget;
	struct blocks_shared shared;
	struct buffer *buffers[SIZES]; /* all files of one size share a buffer */
} simulation;

/* This replaces the library's clock, which is therefore not linked. */
int64_t
clock_now(void)
{
	return simulation.now;
}

struct block_index *
training_job_open_cache(unsigned files, uint64_t seed, int64_t now)
{
	static const struct config no_disks;

	simulation.now = now;
	simulation.seed = seed;
	simulation.rng = seed << 32;
	mem_budget_init(&simulation.budget, CONFIG_MIN_BUFFERS);
	simulation.shared.index = index_new(files * JOB_FILE_SIZE, &simulation.budget);
	simulation.shared.disks = disks_open(&no_disks, simulation.shared.index, NULL);
	for (size_t i = 0; i < SIZES; i++)
		simulation.buffers[i] = must(buffer_new(kibibytes[i] << 10));
	return simulation.shared.index;
}

void
training_job_close_cache(void)
{
	index_free(simulation.shared.index);
	disks_free(simulation.shared.disks);
	for (size_t i = 0; i < SIZES; i++)
		buffer_release(simulation.buffers[i]);
}

static struct buffer *
buffer_for(const struct training_job *job, unsigned file)
{
	return simulation.buffers[job->mixed ? file % SIZES : 0];
}

static struct fill_spec
fill_spec_for(const struct training_job *job, unsigned file)
{
	return (struct fill_spec){
		.range = { hash_number((uint64_t)job->dataset << 32 | file, simulation.seed), 1, 0,
			   buffer_for(job, file)->size },
		.label = { .account = job->account,
			   .group = job->burst > 0 ? file / job->burst : job->group },
		.fill_id = ++simulation.shared.fill_serial
	};
}

static bool
fetch(const struct fill_spec *spec, struct buffer *buffer, enum evict_mode evict)
{
	struct fill_data fill_data = { .buffer = buffer,
				       .data = buffer->data,
				       .size = buffer->size };
	struct fill_reservation reservation;

	return admit_reserve(simulation.shared.index, spec, msec32_now(), &reservation) ==
		       RESERVE_OK &&
	       admit_data(&simulation.shared, &reservation, fill_data, evict);
}

/* Reads a file with the same steps as cached_read.c, in the same order. Returns whether it hit. */
static bool
read_file(const struct training_job *job, unsigned file)
{
	struct block_index *index = simulation.shared.index;
	struct fill_spec spec = fill_spec_for(job, file);
	const struct quota_account *account = &index->accounts[job->account];
	struct read_plan plan;

	read_plan_make(index, spec.range, &spec.label, msec32_now(), &plan);
	read_plan_clear(&plan);
	if (plan.status != PLAN_FOUND)
		fetch(&spec, buffer_for(job, file), EVICT_IDLE);
	reuse_note_read(&index->groups[spec.label.group], hash_number(0, spec.range.file),
			msec32_now());
	assert(index->resident + index->bytes <= index->memory_limit);
	assert(account->quota == CONFIG_UNLIMITED || account->cached <= account->quota);
	return plan.status == PLAN_FOUND;
}

static void
shuffle(struct training_job *job)
{
	for (unsigned i = 0; i < job->files / MAX(job->burst, 1); i++) {
		unsigned other = random_below(&simulation.rng, i + 1);

		job->order[i] = job->order[other];
		job->order[other] = (uint16_t)i;
	}
}

static void
read_next_file(struct training_job *job)
{
	unsigned burst = MAX(job->burst, 1), file;
	bool hit;

	if (job->done == 0)
		shuffle(job);
	file = job->order[job->done / burst] * burst + job->done % burst;
	job->done++;
	simulation.now = MAX(simulation.now, job->due);
	hit = read_file(job, file);
	job->due =
		simulation.now + job->epoch / job->files * (hit ? 1 : MAX(job->miss_slowdown, 1));
	job->bytes += buffer_for(job, file)->size;
	job->hit_bytes += hit ? buffer_for(job, file)->size : 0;
	if (job->done < job->files)
		return;
	assert(job->epochs < JOB_MAX_EPOCHS);
	job->hit_percent[job->epochs++] = (unsigned)(100 * job->hit_bytes / job->bytes);
	job->done = 0;
	job->bytes = job->hit_bytes = 0;
}

void
training_job_run(struct training_job *job, unsigned epochs, struct training_job *concurrent)
{
	for (epochs += job->epochs; job->epochs < epochs;)
		read_next_file(concurrent != NULL && concurrent->due < job->due ? concurrent : job);
}

void
training_job_pause(int64_t span)
{
	simulation.now += span;
}

unsigned
training_job_warm(const struct training_job *job, uint64_t datasets)
{
	unsigned kept = 0;

	for (unsigned file = 0; file < job->files; file++) {
		struct fill_spec spec = fill_spec_for(job, file);

		spec.reason = FILL_PRELOAD;
		spec.datasets = datasets;
		kept += fetch(&spec, buffer_for(job, file), EVICT_UNPROTECTED);
	}
	return kept;
}

unsigned
training_job_cached_files(const struct training_job *job)
{
	unsigned cached = 0;

	for (unsigned file = 0; file < job->files; file++)
		cached += index_has_file(simulation.shared.index,
					 fill_spec_for(job, file).range.file);
	return cached;
}
