#include "proxy/blocks/runs.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

/* Files are kept in a set-associative table, each with its latest runs. */
#define BUCKETS 64
#define WAYS 4
#define RUNS 16

/* A file that has been idle for this long starts afresh. */
#define FILE_TTL (10 * MSEC32_SECOND)

/* Linux reads 128 KiB around a page fault unless the program has said that it reads at random. */
#define MIN_READ_SIZE 32768
#define MIN_FILE_SIZE (16 * (uint64_t)BLOCK_SIZE)

/* A READ continues a run if it is within this many times its own size of the run's end. */
#define MAX_REORDER 4

/* A run is fetched in this many calls or more, so that its start arrives first, over all links. */
#define PARTS_PER_RUN 8
#define MIN_PART_SIZE 131072

/* After this many expected runs have ended at cached data, the runs seem to cover the file. */
#define MIN_ADJACENT_RUNS 2

/* One READ starts no more of the file's rest than this. */
#define MAX_REST_STEP (8 * (uint64_t)BLOCK_SIZE)

/* A run has been read from `start` up to `next`, and advised up to `ahead`. */
struct run {
	uint64_t start, next, ahead;
	uint64_t bytes_read;
	uint64_t expected_length; /* or 0 */
	uint64_t last_read;       /* the file's `reads` at its latest READ, or 0 if it is unused */
};

struct runs_file {
	uint64_t key;
	msec32_t used_at;
	uint64_t reads, bytes_read, bytes_fetched;
	uint64_t usual_length;          /* the `expected_length` of its newest run */
	uint64_t lowest, highest;       /* all READs have been within these offsets */
	unsigned adjacent_runs;         /* expected runs that have ended at cached data */
	uint64_t rest_start, rest_next; /* the bytes between these have been prefetched */
	struct run runs[RUNS];
};

struct runs_bucket {
	pthread_mutex_t lock;
	struct runs_file files[WAYS];
};

struct runs_table {
	struct runs_bucket buckets[BUCKETS];
};

struct runs_table *
runs_new(void)
{
	struct runs_table *table = NEW(struct runs_table);

	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_init(&table->buckets[i].lock, NULL);
	return table;
}

void
runs_free(struct runs_table *table)
{
	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_destroy(&table->buckets[i].lock);
	free(table);
}

bool
runs_applies(struct cache_range read, uint64_t file_size)
{
	return read.size >= MIN_READ_SIZE && file_size >= MIN_FILE_SIZE;
}

static struct runs_file *
find_file(struct runs_bucket *bucket, struct cache_range read)
{
	for (struct runs_file *file = bucket->files; file < bucket->files + WAYS; file++)
		if (file->reads > 0 && file->key == (read.file ^ read.version))
			return file;
	return NULL;
}

static uint32_t
idle_time(const struct runs_file *file, msec32_t now)
{
	return file->reads > 0 ? msec32_since(file->used_at, now) : UINT32_MAX;
}

static struct runs_file *
find_or_add_file(struct runs_bucket *bucket, struct cache_range read, msec32_t now)
{
	struct runs_file *file = find_file(bucket, read);

	if (file != NULL && idle_time(file, now) <= FILE_TTL)
		return file;
	if (file == NULL) {
		file = bucket->files;
		for (size_t i = 1; i < WAYS; i++)
			if (idle_time(&bucket->files[i], now) > idle_time(file, now))
				file = &bucket->files[i];
	}
	*file = (struct runs_file){ .key = read.file ^ read.version,
				    .lowest = read.offset,
				    .rest_start = UINT64_MAX };
	return file;
}

static int
compare_lengths(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Returns the run's length, or 0 if its reader has skipped more than a quarter of that. */
static uint64_t
dense_length(const struct run *run)
{
	uint64_t length = run->next - run->start;

	return run->bytes_read >= length / 4 * 3 ? length : 0;
}

/* Returns the median length of the file's runs, or 0 if that is too few or too short to go by. */
static uint64_t
median_length(const struct runs_file *file, uint32_t read_size)
{
	uint64_t lengths[RUNS], median;
	size_t count = 0;

	for (const struct run *run = file->runs; run < file->runs + RUNS; run++)
		if (run->last_read != 0)
			lengths[count++] = dense_length(run);
	if (count < 2)
		return 0;
	qsort(lengths, count, sizeof(*lengths), compare_lengths);
	median = lengths[(count - 1) / 2];
	return median >= 2 * (uint64_t)MAX(read_size, MIN_PART_SIZE) ? median : 0;
}

/* A run is over once it has about the usual length, and the reader has moved on to another. */
static bool
is_over(const struct runs_file *file, const struct run *run)
{
	return file->usual_length > 0 && run->next - run->start >= file->usual_length / 4 * 3 &&
	       file->reads - run->last_read > MAX_REORDER;
}

/* Returns the run that the READ continues, or a new one in place of the oldest. */
static struct run *
find_or_add_run(struct runs_file *file, struct cache_range read)
{
	uint64_t slack = (uint64_t)MAX_REORDER * read.size;
	struct run *oldest = file->runs;

	for (struct run *run = file->runs; run < file->runs + RUNS; run++) {
		if (run->last_read != 0 && read.offset <= run->next + slack &&
		    run->next <= read.offset + slack && !is_over(file, run))
			return run;
		if (run->last_read < oldest->last_read)
			oldest = run;
	}
	file->usual_length = median_length(file, read.size);
	*oldest = (struct run){ .start = read.offset,
				.ahead = read.offset,
				.expected_length = file->usual_length };
	return oldest;
}

static uint32_t
part_size(const struct runs_file *file, const struct run *run)
{
	uint64_t length = MAX(file->usual_length, run->next - run->start);

	return fill_size_within(MAX(length / PARTS_PER_RUN, MIN_PART_SIZE));
}

static void
advise_run(struct run *run, uint32_t read_size, uint64_t file_size, uint64_t max_window,
	   struct runs_advice *advice)
{
	uint64_t end = MIN(run->start + run->expected_length, file_size);

	/* Runs differ a little, as the kernel leaves out the pages that it has. */
	advice->in_run =
		run->next - run->start <=
		run->expected_length + MIN(run->expected_length / 2, 2 * (uint64_t)read_size);
	if (!advice->in_run)
		return;
	if (run->ahead == run->start && end < file_size)
		advice->run_end = end;
	advice->length = run->expected_length;
	advice->from = run->ahead;
	advice->to = MIN(end, roundup(run->next + max_window, advice->fill_size));
	run->ahead = MAX(run->ahead, advice->to);
}

/* A host may load only one part of a file, so the prefetch stays within `lowest` and `highest`. */
static void
advise_rest(struct runs_file *file, struct runs_advice *advice)
{
	uint64_t limit = 2 * file->bytes_read;
	uint64_t spent = file->bytes_fetched + MAX(advice->to, advice->from) - advice->from;
	uint64_t step = MIN(limit - MIN(spent, limit), MAX_REST_STEP);

	if (file->adjacent_runs < MIN_ADJACENT_RUNS || file->usual_length == 0)
		return;
	if (file->lowest < file->rest_start &&
	    (file->rest_start == UINT64_MAX || file->rest_next >= file->highest))
		file->rest_start = file->rest_next = file->lowest;
	advice->rest_from = file->rest_next;
	advice->rest_to = MIN(file->rest_next + step - step % advice->fill_size, file->highest);
}

struct runs_advice
runs_note_read(struct runs_table *table, struct cache_range read, uint64_t file_size,
	       struct fetch_limits limits, msec32_t now)
{
	struct runs_bucket *bucket = &table->buckets[read.file % BUCKETS];
	struct runs_advice advice = { 0 };
	struct runs_file *file;
	struct run *run;

	pthread_mutex_lock(&bucket->lock);
	file = find_or_add_file(bucket, read, now);
	file->used_at = now;
	file->bytes_read += read.size;
	file->lowest = MIN(file->lowest, read.offset);
	file->highest = MAX(file->highest, range_end(read));
	run = find_or_add_run(file, read);
	run->start = MIN(run->start, read.offset);
	run->next = MAX(run->next, range_end(read));
	run->bytes_read += read.size;
	run->last_read = ++file->reads;
	advice.fill_size = MIN(limits.max_fill, MAX(limits.min_fill, part_size(file, run)));
	advise_run(run, read.size, file_size, limits.window, &advice);
	advise_rest(file, &advice);
	pthread_mutex_unlock(&bucket->lock);
	return advice;
}

void
runs_note_outcome(struct runs_table *table, struct cache_range read, struct runs_outcome outcome)
{
	struct runs_bucket *bucket = &table->buckets[read.file % BUCKETS];
	struct runs_file *file;

	pthread_mutex_lock(&bucket->lock);
	if ((file = find_file(bucket, read)) != NULL) {
		file->bytes_fetched += outcome.fetched;
		file->adjacent_runs += outcome.meets_data;
		file->rest_next = MAX(file->rest_next, outcome.rest_end);
	}
	pthread_mutex_unlock(&bucket->lock);
}
