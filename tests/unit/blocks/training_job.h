/*
 * Jobs that read their datasets in shuffled epochs, through the real memory tier and on a clock of
 * their own. One thread.
 */
#ifndef TESTS_UNIT_BLOCKS_TRAINING_JOB_H
#define TESTS_UNIT_BLOCKS_TRAINING_JOB_H

#include "proxy/blocks/index.h"

#define HOUR (60 * MINUTE)

/* The mean, where sizes are mixed. */
#define JOB_FILE_SIZE (UINT64_C(128) << 10)

#define JOB_MAX_FILES 10000
#define JOB_MAX_EPOCHS 256

struct training_job {
	unsigned dataset, files;
	uint16_t account, group;
	bool mixed;             /* sizes from 4 KiB to 512 KiB */
	unsigned burst;         /* unless 0, each run of so many is read in order, and is a group */
	int64_t epoch;          /* how long one takes if all of it hits */
	unsigned miss_slowdown; /* a miss takes so many times longer than a hit; 0 for no longer */

	unsigned epochs;                      /* that it has finished */
	unsigned hit_percent[JOB_MAX_EPOCHS]; /* of each one's bytes that hit */

	int64_t due;
	unsigned done;
	uint64_t bytes, hit_bytes;
	uint16_t order[JOB_MAX_FILES];
};

/* The cache has the size of so many files, and pays for its index out of that. */
struct block_index *training_job_open_cache(unsigned files, uint64_t seed, int64_t now);
void training_job_close_cache(void);

/* Until `job` has finished so many more epochs. `beside` may be NULL. */
void training_job_run(struct training_job *job, unsigned epochs, struct training_job *concurrent);
void training_job_pause(int64_t span);

/* Loads the dataset as a warm-up does. Returns how many of its files were kept. */
unsigned training_job_warm(const struct training_job *job, uint64_t datasets);

/* How many of its files are cached. */
unsigned training_job_cached_files(const struct training_job *job);

#endif
