/*
 * Simulates training jobs, which read their datasets in shuffled epochs. They use the real memory
 * tier with a fake clock, on one thread.
 */
#ifndef TESTS_UNIT_BLOCKS_TRAINING_JOB_H
#define TESTS_UNIT_BLOCKS_TRAINING_JOB_H

#include "proxy/blocks/index.h"

/* This is the size of each file, or the mean size if a job's sizes are mixed. */
#define JOB_FILE_SIZE (UINT64_C(128) << 10)

#define JOB_MAX_FILES 10000
#define JOB_MAX_EPOCHS 256

struct training_job {
	unsigned dataset, files;
	uint16_t account, group;
	bool mixed;             /* file sizes vary from 4 KiB to 512 KiB */
	unsigned burst;         /* if not 0, this many files form a group, and are read in order */
	int64_t epoch;          /* how long an epoch takes if every read hits */
	unsigned miss_slowdown; /* a miss takes this many times as long as a hit; 0 means 1 */

	unsigned epochs;                      /* the number that the job has finished */
	unsigned hit_percent[JOB_MAX_EPOCHS]; /* of the bytes in each epoch */

	int64_t due;
	unsigned done;
	uint64_t bytes, hit_bytes;
	uint16_t order[JOB_MAX_FILES];
};

/* Creates a cache of `files` times JOB_FILE_SIZE bytes, which includes its index. */
struct block_index *training_job_open_cache(unsigned files, uint64_t seed, int64_t now);
void training_job_close_cache(void);

/* Runs `job` for `epochs` more epochs. `concurrent` runs alongside it, unless it is NULL. */
void training_job_run(struct training_job *job, unsigned epochs, struct training_job *concurrent);
void training_job_pause(int64_t span);

/* Loads the dataset as a warm-up does. Returns how many of its files were kept. */
unsigned training_job_warm(const struct training_job *job, uint64_t datasets);

/* Returns how many of the job's files are cached. */
unsigned training_job_cached_files(const struct training_job *job);

#endif
