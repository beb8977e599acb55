/* What doc/blocks.md promises of eviction. BLOCKS_SEEDS runs each case with so many seeds. */
#include "tests/unit/nfs/check.h"

#include <inttypes.h>

#include "tests/unit/blocks/jobs.h"

#define FILES 1000
#define HALF (FILES / 2)
#define WRAP ((INT64_C(1) << 32) * MILLISECOND)

static const int64_t epochs[] = { 300 * MILLISECOND, 3 * SECOND, 40 * SECOND,
				  10 * MINUTE,       HOUR,       5 * HOUR };

static unsigned seeds = 1, faults;

/* One run of a case. */
struct trial {
	uint64_t seed;
	int64_t epoch;
	struct index *index;
};

static void
expect(const struct trial *trial, bool holds, const char *what, const struct job *job)
{
	if (holds)
		return;
	faults++;
	print_error("seed %" PRIu64 ", epochs of %g s: %s; hits:", trial->seed,
		    clock_seconds(trial->epoch), what);
	for (unsigned i = job->epochs > 12 ? job->epochs - 12 : 0; i < job->epochs; i++)
		print_error(" %u%%", job->percent[i]);
	print_error("\n");
}

static unsigned
last(const struct job *job)
{
	return job->percent[job->epochs - 1];
}

static struct job
job_of(const struct trial *trial, uint16_t dataset)
{
	return (struct job){
		.dataset = dataset, .group = dataset, .files = FILES, .epoch = trial->epoch
	};
}

static void
settle(const struct trial *trial, struct job *job, unsigned percent, const char *what)
{
	uint64_t freed;

	jobs_run(job, 1, NULL);
	freed = trial->index->freed;
	for (int i = 0; i < 6; i++) {
		jobs_run(job, 1, NULL);
		expect(trial, last(job) >= percent, what, job);
	}
	expect(trial, trial->index->freed == freed, "it replaces its own data", job);
}

static void
half_a_dataset_stays(const struct trial *trial)
{
	struct job job = job_of(trial, 1);

	settle(trial, &job, 45, "half");
}

static void
half_of_mixed_sizes_stays(const struct trial *trial)
{
	struct job job = job_of(trial, 1);

	job.mixed = true;
	settle(trial, &job, 45, "mixed sizes");
}

static void
a_tenth_stays(const struct trial *trial)
{
	struct job job = job_of(trial, 1);

	job.files = 10 * HALF;
	settle(trial, &job, 9, "a tenth");
}

/*
 * One file says little of the epoch, so a few are replaced. In long epochs, until it has been read
 * again, it looks like a group that has gone silent.
 */
static void
scatter_over_groups(const struct trial *trial, unsigned blocks)
{
	struct job job = job_of(trial, 1);
	uint64_t freed;

	job.burst = blocks;
	jobs_run(&job, trial->epoch < HOUR ? 1 : 3, NULL);
	freed = trial->index->freed;
	for (int i = 0; i < 6; i++) {
		jobs_run(&job, 1, NULL);
		expect(trial, last(&job) >= 45, "a group for each file", &job);
	}
	expect(trial, trial->index->freed - freed < trial->index->memory_limit / 10,
	       "it replaces its own data", &job);
}

static void
half_stays_with_a_group_for_each_file(const struct trial *trial)
{
	scatter_over_groups(trial, 1);
}

static void
half_stays_with_a_group_for_each_large_file(const struct trial *trial)
{
	scatter_over_groups(trial, 5);
}

static void
succeed(const struct trial *trial, uint16_t group, unsigned drag)
{
	struct job old = job_of(trial, 1), new = job_of(trial, 2);

	new.group = group;
	old.drag = new.drag = drag;
	jobs_run(&old, 4, NULL);
	jobs_run(&new, 4, NULL);
	expect(trial, last(&new) >= 45, "the new dataset's fourth epoch", &new);
}

static void
a_new_dataset_takes_over(const struct trial *trial)
{
	succeed(trial, 2, 0);
}

static void
a_new_dataset_takes_over_when_misses_are_slow(const struct trial *trial)
{
	succeed(trial, 2, 5);
}

static void
a_new_dataset_takes_over_its_group(const struct trial *trial)
{
	succeed(trial, 1, 0);
}

static void
a_new_dataset_takes_over_its_group_when_misses_are_slow(const struct trial *trial)
{
	succeed(trial, 1, 5);
}

static void
a_new_dataset_takes_over_from_single_files(const struct trial *trial)
{
	struct job old = job_of(trial, 1), new = job_of(trial, 2);

	old.burst = 1;
	new.group = REUSE_GROUPS - 1;
	jobs_run(&old, 4, NULL);
	jobs_run(&new, 5, NULL);
	expect(trial, last(&new) >= 45, "the new dataset's fifth epoch", &new);
}

static void
scan(const struct trial *trial, int64_t span, bool beside)
{
	struct job job = job_of(trial, 1), scanner = job_of(trial, 2);

	scanner.files = 10 * HALF;
	scanner.epoch = span;
	jobs_run(&job, 3, NULL);
	jobs_run(&scanner, 1, beside ? &job : NULL);
	jobs_run(&job, 2, NULL);
	expect(trial, jobs_cached(&scanner) == 0, "the scan has taken room", &job);
	expect(trial, last(&job) >= 45, "after a scan", &job);
}

static void
a_scan_beside_a_job_takes_nothing(const struct trial *trial)
{
	scan(trial, 5 * trial->epoch, true);
}

/* After an hour's silence, a job counts as gone. */
static void
a_scan_in_a_pause_takes_nothing(const struct trial *trial)
{
	scan(trial, 50 * MINUTE, false);
}

/* The trial's epoch is the slow job's. */
static void
share(const struct trial *trial, unsigned fast_lead, unsigned slow_lead)
{
	struct job fast = job_of(trial, 1), slow = job_of(trial, 2);

	fast.epoch /= 20;
	jobs_run(&fast, fast_lead, NULL);
	jobs_run(&slow, slow_lead, NULL);
	jobs_run(&slow, 4, &fast);
	expect(trial, last(&fast) >= 12, "the fast job's share", &fast);
	expect(trial, last(&slow) >= 12, "the slow job's share", &slow);
	expect(trial, last(&fast) + last(&slow) >= 45, "both shares together", &slow);
}

static void
two_jobs_share(const struct trial *trial)
{
	share(trial, 0, 0);
}

static void
a_late_slow_job_gets_a_share(const struct trial *trial)
{
	share(trial, 3, 0);
}

static void
a_late_fast_job_leaves_a_share(const struct trial *trial)
{
	share(trial, 0, 3);
}

static void
a_first_epoch_takes_a_cache_that_was_left(const struct trial *trial)
{
	struct job old = job_of(trial, 1), new = job_of(trial, 2);

	jobs_run(&old, 3, NULL);
	jobs_pause(2 * HOUR + 3 * trial->epoch);
	jobs_run(&new, 2, NULL);
	expect(trial, last(&new) >= 45, "the second epoch", &new);
}

/* jobs.c checks the quota after every read. */
static void
files_under_a_quota_replace_only_each_other(const struct trial *trial)
{
	struct job other = job_of(trial, 1), old = job_of(trial, 2), new = job_of(trial, 3);

	other.files = old.files = new.files = 400;
	trial->index->accounts[1].quota = 80 * JOB_FILE_SIZE;
	old.account = new.account = 1;
	jobs_run(&other, 2, NULL);
	jobs_run(&old, 3, NULL);
	expect(trial, last(&old) == 20, "under a quota", &old);
	jobs_run(&new, 5, NULL);
	expect(trial, last(&new) >= 18, "a new dataset under the quota", &new);
	expect(trial, jobs_cached(&other) == other.files, "another account has paid", &other);
}

static void
pinned_data_stays(const struct trial *trial)
{
	struct job pinned = job_of(trial, 1), job = job_of(trial, 2), warmed = job_of(trial, 3);

	pinned.files = 300;
	warmed.files = 150;
	trial->index->pinned = trial->index->protected = 1;
	assert_int_equal(jobs_warm(&pinned, 1), pinned.files);
	jobs_pause(48 * HOUR);
	jobs_run(&job, 4, NULL);
	expect(trial, last(&job) >= 18, "beside a pin", &job);
	assert_int_equal(jobs_warm(&warmed, 2), warmed.files);
	assert_int_equal(jobs_cached(&pinned), pinned.files);

	trial->index->pinned = trial->index->protected = 0;
	jobs_run(&job, 2, NULL);
	assert_int_equal(jobs_cached(&pinned), 0);
}

struct play {
	void (*run)(const struct trial *trial);
	size_t from, to; /* in `epochs` */
};

static void
perform(void **state)
{
	const struct play *play = *state;

	faults = 0;
	for (size_t i = play->from; i < play->to; i++) {
		for (uint64_t seed = 0; seed < seeds; seed++) {
			struct trial trial = { 1 + i + seed * COUNT(epochs), epochs[i], NULL };

			trial.index = jobs_open(HALF, trial.seed, SECOND);
			play->run(&trial);
			jobs_close();
		}
	}
	assert_int_equal(faults, 0);
}

static void
the_wrap_of_time_changes_nothing(void **state)
{
	const struct trial trial = { .epoch = MINUTE };
	struct job first;

	(void)state;
	for (int minutes = 9; minutes >= 0; minutes--) {
		struct job old = job_of(&trial, 1), new = job_of(&trial, 2);

		jobs_open(HALF, 1, WRAP - minutes * MINUTE - 30 * SECOND);
		jobs_run(&old, 3, NULL);
		jobs_run(&new, 5, NULL);
		jobs_close();
		if (minutes == 9)
			first = new; /* it has ended before the wrap */
		assert_true(last(&old) >= 45 && last(&new) >= 45);
		assert_memory_equal(new.percent, first.percent, sizeof(new.percent));
	}
	assert_int_equal(moment_since(UINT32_MAX - 4, 5), 10);
	assert_int_equal(moment_since(5, UINT32_MAX - 4), 0); /* another thread is ahead */
}

#define PLAY_SOME(run, from, to)                                                                   \
	{                                                                                          \
		.name = #run, .test_func = perform, .initial_state = &(struct play)                \
		{                                                                                  \
			run, from, to                                                              \
		}                                                                                  \
	}
#define PLAY(run) PLAY_SOME(run, 0, COUNT(epochs))

int
main(void)
{
	const char *wanted = getenv("BLOCKS_SEEDS");
	const struct CMUnitTest tests[] = {
		PLAY(half_a_dataset_stays),
		PLAY(half_of_mixed_sizes_stays),
		PLAY(a_tenth_stays),
		PLAY(half_stays_with_a_group_for_each_file),
		PLAY(half_stays_with_a_group_for_each_large_file),
		PLAY(a_new_dataset_takes_over),
		PLAY(a_new_dataset_takes_over_when_misses_are_slow),
		PLAY(a_new_dataset_takes_over_its_group),
		PLAY(a_new_dataset_takes_over_its_group_when_misses_are_slow),
		PLAY(a_new_dataset_takes_over_from_single_files),
		PLAY(a_scan_beside_a_job_takes_nothing),
		PLAY(a_scan_in_a_pause_takes_nothing),
		PLAY_SOME(two_jobs_share, 1, 2),
		PLAY_SOME(a_late_slow_job_gets_a_share, 3, 4),
		PLAY_SOME(a_late_fast_job_leaves_a_share, 5, 6),
		PLAY(a_first_epoch_takes_a_cache_that_was_left),
		PLAY(files_under_a_quota_replace_only_each_other),
		PLAY(pinned_data_stays),
		cmocka_unit_test(the_wrap_of_time_changes_nothing),
	};

	if (wanted != NULL)
		seeds = (unsigned)strtoul(wanted, NULL, 10);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
