/*
 * These tests check what blocks.md promises of eviction. BLOCKS_SEEDS sets the seeds for each case.
 */
#include "tests/unit/nfs/check.h"

#include <inttypes.h>

#include "tests/unit/blocks/training_job.h"

#define FILES 1000
#define HALF (FILES / 2)
#define WRAP ((INT64_C(1) << 32) * MILLISECOND)

static const int64_t epochs[] = { 300 * MILLISECOND, 3 * SECOND, 40 * SECOND,
				  10 * MINUTE,       HOUR,       5 * HOUR };

static unsigned seeds = 1, failures;

/* A trial is one run of a case, with one seed and one length of epoch. */
struct eviction_trial {
	uint64_t seed;
	int64_t epoch;
	struct block_index *index;
};

static void
expect(const struct eviction_trial *trial, bool condition, const char *what,
       const struct training_job *job)
{
	if (condition)
		return;
	failures++;
	print_error("seed %" PRIu64 ", epochs of %g s: %s; hits:", trial->seed,
		    clock_seconds(trial->epoch), what);
	for (unsigned i = job->epochs > 12 ? job->epochs - 12 : 0; i < job->epochs; i++)
		print_error(" %u%%", job->hit_percent[i]);
	print_error("\n");
}

static unsigned
last_hit_percent(const struct training_job *job)
{
	return job->hit_percent[job->epochs - 1];
}

static struct training_job
job_of(const struct eviction_trial *trial, uint16_t dataset)
{
	return (struct training_job){
		.dataset = dataset, .group = dataset, .files = FILES, .epoch = trial->epoch
	};
}

/* After one epoch, the job must hit `percent` in each of six more, and evict nothing. */
static void
expect_steady_hits(const struct eviction_trial *trial, struct training_job *job, unsigned percent,
		   const char *what)
{
	uint64_t freed;

	training_job_run(job, 1, NULL);
	freed = trial->index->freed;
	for (int i = 0; i < 6; i++) {
		training_job_run(job, 1, NULL);
		expect(trial, last_hit_percent(job) >= percent, what, job);
	}
	expect(trial, trial->index->freed == freed, "it replaces its own data", job);
}

static void
half_a_dataset_stays(const struct eviction_trial *trial)
{
	struct training_job job = job_of(trial, 1);

	expect_steady_hits(trial, &job, 45, "half");
}

static void
half_of_mixed_sizes_stays(const struct eviction_trial *trial)
{
	struct training_job job = job_of(trial, 1);

	job.mixed = true;
	expect_steady_hits(trial, &job, 45, "mixed sizes");
}

static void
a_tenth_stays(const struct eviction_trial *trial)
{
	struct training_job job = job_of(trial, 1);

	job.files = 10 * HALF;
	expect_steady_hits(trial, &job, 9, "a tenth");
}

/*
 * One file says little about the epoch, so a few files are replaced. With long epochs, a file that
 * has not been read again yet looks like a group whose job has ended.
 */
static void
run_with_many_groups(const struct eviction_trial *trial, unsigned blocks)
{
	struct training_job job = job_of(trial, 1);
	uint64_t freed;

	job.burst = blocks;
	training_job_run(&job, trial->epoch < HOUR ? 1 : 3, NULL);
	freed = trial->index->freed;
	for (int i = 0; i < 6; i++) {
		training_job_run(&job, 1, NULL);
		expect(trial, last_hit_percent(&job) >= 45, "a group for each file", &job);
	}
	expect(trial, trial->index->freed - freed < trial->index->memory_limit / 10,
	       "it replaces its own data", &job);
}

static void
half_stays_with_a_group_for_each_file(const struct eviction_trial *trial)
{
	run_with_many_groups(trial, 1);
}

static void
half_stays_with_a_group_for_each_large_file(const struct eviction_trial *trial)
{
	run_with_many_groups(trial, 5);
}

/*
 * Runs one job and then another, whose files are in `group`. The second must take over the cache.
 */
static void
run_successor(const struct eviction_trial *trial, uint16_t group, unsigned miss_slowdown)
{
	struct training_job old = job_of(trial, 1), new = job_of(trial, 2);

	new.group = group;
	old.miss_slowdown = new.miss_slowdown = miss_slowdown;
	training_job_run(&old, 4, NULL);
	training_job_run(&new, 4, NULL);
	expect(trial, last_hit_percent(&new) >= 45, "the new dataset's fourth epoch", &new);
}

static void
a_new_dataset_takes_over(const struct eviction_trial *trial)
{
	run_successor(trial, 2, 0);
}

static void
a_new_dataset_takes_over_when_misses_are_slow(const struct eviction_trial *trial)
{
	run_successor(trial, 2, 5);
}

static void
a_new_dataset_takes_over_its_group(const struct eviction_trial *trial)
{
	run_successor(trial, 1, 0);
}

static void
a_new_dataset_takes_over_its_group_when_misses_are_slow(const struct eviction_trial *trial)
{
	run_successor(trial, 1, 5);
}

static void
a_new_dataset_takes_over_from_single_files(const struct eviction_trial *trial)
{
	struct training_job old = job_of(trial, 1), new = job_of(trial, 2);

	old.burst = 1;
	new.group = REUSE_GROUPS - 1;
	training_job_run(&old, 4, NULL);
	training_job_run(&new, 5, NULL);
	expect(trial, last_hit_percent(&new) >= 45, "the new dataset's fifth epoch", &new);
}

static void
run_scan(const struct eviction_trial *trial, int64_t span, bool concurrent)
{
	struct training_job job = job_of(trial, 1), scanner = job_of(trial, 2);

	scanner.files = 10 * HALF;
	scanner.epoch = span;
	training_job_run(&job, 3, NULL);
	training_job_run(&scanner, 1, concurrent ? &job : NULL);
	training_job_run(&job, 2, NULL);
	expect(trial, training_job_cached_files(&scanner) == 0, "the scan has taken room", &job);
	expect(trial, last_hit_percent(&job) >= 45, "after a scan", &job);
}

static void
a_scan_beside_a_job_takes_nothing(const struct eviction_trial *trial)
{
	run_scan(trial, 5 * trial->epoch, true);
}

/* The pause is shorter than the hour without reads after which a job counts as ended. */
static void
a_scan_in_a_pause_takes_nothing(const struct eviction_trial *trial)
{
	run_scan(trial, 50 * MINUTE, false);
}

/*
 * The trial's epoch is that of the slow job. The leads are the epochs that each job runs alone
 * first.
 */
static void
run_two_jobs(const struct eviction_trial *trial, unsigned fast_lead, unsigned slow_lead)
{
	struct training_job fast = job_of(trial, 1), slow = job_of(trial, 2);

	fast.epoch /= 20;
	training_job_run(&fast, fast_lead, NULL);
	training_job_run(&slow, slow_lead, NULL);
	training_job_run(&slow, 4, &fast);
	expect(trial, last_hit_percent(&fast) >= 12, "the fast job's share", &fast);
	expect(trial, last_hit_percent(&slow) >= 12, "the slow job's share", &slow);
	expect(trial, last_hit_percent(&fast) + last_hit_percent(&slow) >= 45,
	       "both shares together", &slow);
}

static void
two_jobs_share(const struct eviction_trial *trial)
{
	run_two_jobs(trial, 0, 0);
}

static void
a_late_slow_job_gets_a_share(const struct eviction_trial *trial)
{
	run_two_jobs(trial, 3, 0);
}

static void
a_late_fast_job_leaves_a_share(const struct eviction_trial *trial)
{
	run_two_jobs(trial, 0, 3);
}

static void
a_first_epoch_replaces_an_abandoned_dataset(const struct eviction_trial *trial)
{
	struct training_job old = job_of(trial, 1), new = job_of(trial, 2);

	training_job_run(&old, 3, NULL);
	training_job_pause(2 * HOUR + 3 * trial->epoch);
	training_job_run(&new, 2, NULL);
	expect(trial, last_hit_percent(&new) >= 45, "the second epoch", &new);
}

/* training_job.c checks the quota after every read. */
static void
files_under_a_quota_replace_only_each_other(const struct eviction_trial *trial)
{
	struct training_job other = job_of(trial, 1), old = job_of(trial, 2),
			    new = job_of(trial, 3);

	other.files = old.files = new.files = 400;
	trial->index->accounts[1].quota = 80 * JOB_FILE_SIZE;
	old.account = new.account = 1;
	training_job_run(&other, 2, NULL);
	training_job_run(&old, 3, NULL);
	expect(trial, last_hit_percent(&old) == 20, "under a quota", &old);
	training_job_run(&new, 5, NULL);
	expect(trial, last_hit_percent(&new) >= 18, "a new dataset under the quota", &new);
	expect(trial, training_job_cached_files(&other) == other.files, "another account has paid",
	       &other);
}

static void
pinned_data_stays(const struct eviction_trial *trial)
{
	struct training_job pinned = job_of(trial, 1), job = job_of(trial, 2),
			    warmed = job_of(trial, 3);

	pinned.files = 300;
	warmed.files = 150;
	trial->index->pinned = trial->index->protected = 1;
	assert_int_equal(training_job_warm(&pinned, 1), pinned.files);
	training_job_pause(48 * HOUR);
	training_job_run(&job, 4, NULL);
	expect(trial, last_hit_percent(&job) >= 18, "beside a pin", &job);
	assert_int_equal(training_job_warm(&warmed, 2), warmed.files);
	assert_int_equal(training_job_cached_files(&pinned), pinned.files);

	trial->index->pinned = trial->index->protected = 0;
	training_job_run(&job, 2, NULL);
	assert_int_equal(training_job_cached_files(&pinned), 0);
}

struct eviction_case {
	void (*run)(const struct eviction_trial *trial);
	size_t from, to; /* the range of `epochs` to run with */
};

static void
run_case(void **state)
{
	const struct eviction_case *test_case = *state;

	failures = 0;
	for (size_t i = test_case->from; i < test_case->to; i++) {
		for (uint64_t seed = 0; seed < seeds; seed++) {
			struct eviction_trial trial = { 1 + i + seed * COUNT(epochs), epochs[i],
							NULL };

			trial.index = training_job_open_cache(HALF, trial.seed, SECOND);
			test_case->run(&trial);
			training_job_close_cache();
		}
	}
	assert_int_equal(failures, 0);
}

static void
clock_wraparound_changes_nothing(void **state)
{
	const struct eviction_trial trial = { .epoch = MINUTE };
	struct training_job first;

	(void)state;
	for (int minutes = 9; minutes >= 0; minutes--) {
		struct training_job old = job_of(&trial, 1), new = job_of(&trial, 2);

		training_job_open_cache(HALF, 1, WRAP - minutes * MINUTE - 30 * SECOND);
		training_job_run(&old, 3, NULL);
		training_job_run(&new, 5, NULL);
		training_job_close_cache();
		if (minutes == 9)
			first = new; /* This run has ended before the clock wraps. */
		assert_true(last_hit_percent(&old) >= 45 && last_hit_percent(&new) >= 45);
		assert_memory_equal(new.hit_percent, first.hit_percent, sizeof(new.hit_percent));
	}
	assert_int_equal(msec32_since(UINT32_MAX - 4, 5), 10);
	assert_int_equal(msec32_since(5, UINT32_MAX - 4), 0); /* Another thread's time is ahead. */
}

#define CASE_FOR_EPOCHS(run, from, to)                                                             \
	{                                                                                          \
		.name = #run, .test_func = run_case, .initial_state = &(struct eviction_case)      \
		{                                                                                  \
			run, from, to                                                              \
		}                                                                                  \
	}
#define CASE(run) CASE_FOR_EPOCHS(run, 0, COUNT(epochs))

int
main(void)
{
	const char *wanted = getenv("BLOCKS_SEEDS");
	const struct CMUnitTest tests[] = {
		CASE(half_a_dataset_stays),
		CASE(half_of_mixed_sizes_stays),
		CASE(a_tenth_stays),
		CASE(half_stays_with_a_group_for_each_file),
		CASE(half_stays_with_a_group_for_each_large_file),
		CASE(a_new_dataset_takes_over),
		CASE(a_new_dataset_takes_over_when_misses_are_slow),
		CASE(a_new_dataset_takes_over_its_group),
		CASE(a_new_dataset_takes_over_its_group_when_misses_are_slow),
		CASE(a_new_dataset_takes_over_from_single_files),
		CASE(a_scan_beside_a_job_takes_nothing),
		CASE(a_scan_in_a_pause_takes_nothing),
		CASE_FOR_EPOCHS(two_jobs_share, 1, 2),
		CASE_FOR_EPOCHS(a_late_slow_job_gets_a_share, 3, 4),
		CASE_FOR_EPOCHS(a_late_fast_job_leaves_a_share, 5, 6),
		CASE(a_first_epoch_replaces_an_abandoned_dataset),
		CASE(files_under_a_quota_replace_only_each_other),
		CASE(pinned_data_stays),
		cmocka_unit_test(clock_wraparound_changes_nothing),
	};

	if (wanted != NULL)
		seeds = (unsigned)strtoul(wanted, NULL, 10);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
