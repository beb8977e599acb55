/*
 * The workloads that --work selects, and the steps that they share. To add one, define it and list
 * it in work.c.
 */
#ifndef LOAD_WORK_H
#define LOAD_WORK_H

#include "job.h"

struct work {
	const char *name;
	const char *help;
	bool writes;

	/* Runs before the clock starts. */
	void (*prepare)(struct job *job);

	/* Begins operation number `index`, which ends in stream_finish(). */
	void (*start)(struct stream *stream, uint64_t index);

	/*
	 * Optional. Repeats an operation that the server has lost, even after the time is up.
	 * Returns whether there was one.
	 */
	bool (*redo_lost)(struct stream *stream);

	/*
	 * Optional. Makes calls outside any operation, such as COMMIT. `last` says that no
	 * operation is left.
	 */
	void (*send_commit)(struct job *job, bool last);

	/*
	 * Optional. Does what is due, and returns when more is due. The job lasts until that is
	 * NEVER.
	 */
	int64_t (*tick)(struct job *job, int64_t now);

	/* Optional. Runs after the clock has stopped. */
	void (*finish)(struct job *job);
};

extern const struct work work_read, work_random, work_scatter, work_files, work_train, work_getattr,
	work_lookup, work_list, work_write, work_make, work_remove;

/* The list ends in NULL. */
extern const struct work *const works[];

const struct work *work_find(const char *name);

/* Looks up --file, and sets the job's target, its size and its key. */
void work_find_target(struct job *job);

/* Returns how many operations of the job's size cover its target. */
uint64_t work_block_count(const struct job *job);

/* Sets the stream's request and `end` to one such block. */
void work_set_block(struct stream *stream, uint64_t block);

/* Ends the program if --file-size is given and differs. */
void work_expect_size(const struct job *job, const char *name, uint64_t size);

/* Returns element `index` of a fixed pseudo-random sequence of numbers below `bound`. */
uint64_t work_random_below(uint64_t index, uint64_t bound);

/* Makes the stream's request a `procedure` on the name of file `number` in the target directory. */
void work_name_file(struct stream *stream, enum procedure procedure, uint64_t number);

/*
 * Sets the stream's file from a LOOKUP reply, and calls `handle_size` with a reply that has the
 * file's size.
 */
void work_handle_lookup(struct stream *stream, const struct reply *reply, stream_step *handle_size);

/* Checks and counts the data of a READ reply, and moves the request's offset past it. */
void work_handle_data(struct stream *stream, struct request *request, const struct reply *reply);

/* Reads from the request's offset up to the stream's `end`, and finishes the operation. */
void work_read_to_end(struct stream *stream);

/* Returns the size of the next READ or WRITE on the way to the stream's `end`. */
uint32_t work_next_count(const struct stream *stream);

/* Moves the request's offset past what a READ or WRITE did. Returns whether it is at `end`. */
bool work_advance(struct stream *stream, const struct reply *reply);

#endif
