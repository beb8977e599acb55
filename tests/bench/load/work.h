/* The kinds of load, and the steps that they share. To add one, define it and list it in work.c. */
#ifndef LOAD_WORK_H
#define LOAD_WORK_H

#include "job.h"

struct work {
	const char *name;
	const char *help;
	bool writes;

	/* Before the clock starts. */
	void (*prepare)(struct job *job);

	/* Begins operation number `index`, which ends in stream_finish(). */
	void (*start)(struct stream *stream, uint64_t index);

	/* Optional: does again what the server has lost, if anything, even after the time is up. */
	bool (*repair)(struct stream *stream);

	/* Optional: makes calls outside any operation. `last` says that no operation is left. */
	void (*settle)(struct job *job, bool last);

	/* Optional: does what is due. Returns when more is; the job lasts until that is NEVER. */
	int64_t (*tick)(struct job *job, int64_t now);

	/* Optional: after the clock has stopped. */
	void (*conclude)(struct job *job);
};

extern const struct work work_read, work_random, work_scatter, work_files, work_train, work_getattr,
	work_lookup, work_list, work_write, work_make, work_remove;

/* Ends in NULL. */
extern const struct work *const works[];

const struct work *work_find(const char *name);

/* Looks up --file, and sets the job's target, its size and its key. */
void work_find_target(struct job *job);

/* How many operations of the job's size cover its target. */
uint64_t work_block_count(const struct job *job);

/* Aims the stream's request and `end` at one such block. */
void work_aim_at_block(struct stream *stream, uint64_t block);

/* Ends the program if --file-size is given and differs. */
void work_expect_size(const struct job *job, const char *name, uint64_t size);

/* The index'th of a fixed sequence of well-spread numbers below `bound`. */
uint64_t work_random_below(uint64_t index, uint64_t bound);

/* Makes the stream's request a `procedure` on the name of file `number` in the target folder. */
void work_name_file(struct stream *stream, enum procedure procedure, uint64_t number);

/* Aims the stream at the file that was found, and goes on with a reply that has its size. */
void work_take_lookup(struct stream *stream, const struct reply *reply, stream_step *take_size);

/* Checks and counts what a READ of the stream's file brought, and moves its offset past that. */
void work_take_data(struct stream *stream, struct request *request, const struct reply *reply);

/* Reads from the request's offset up to the stream's `end`, and finishes the operation. */
void work_read_to_end(struct stream *stream);

/* What the next READ or WRITE on the way to the stream's `end` should ask for. */
uint32_t work_next_count(const struct stream *stream);

/* Moves the request's offset past what a READ or WRITE did. Returns whether it is at `end`. */
bool work_advance(struct stream *stream, const struct reply *reply);

#endif
