/*
 * A job runs one workload (struct work) and measures it. It has `depth` streams. Each carries out
 * one operation at a time, which is one call or a chain of calls.
 */
#ifndef LOAD_JOB_H
#define LOAD_JOB_H

#include "client.h"
#include "histogram.h"

/* A mounted export. */
struct mount {
	const struct options *options;
	struct client *client;
	struct handle root;
};

struct stream;
typedef void stream_step(struct stream *stream, const struct reply *reply);

struct stream {
	struct job *job;
	struct call call;
	stream_step *step;
	int64_t started; /* 0 while it is idle */
	SLIST_ENTRY(stream) entry;

	/* The workload may use these. */
	struct handle file;
	char name[24];
	uint64_t end;
};

struct job {
	/* The creator of the job sets these. */
	const struct work *work;
	struct mount *mount;
	unsigned depth;
	uint32_t size;
	uint64_t limit;   /* operations to start; 0 to go by the time */
	int64_t interval; /* between their starts; 0 to start each as soon as a stream is free */

	/* The workload sets these. */
	struct handle target; /* what --file names */
	uint64_t target_size;
	uint64_t key;
	void *state;

	/* These are the results. */
	uint64_t bytes;
	uint64_t calls;
	uint64_t rewrites;
	int64_t longest_commit; /* 0 if there was none */
	uint64_t samples;       /* for training, as is the next */
	double accelerator_use; /* from 0 to 1 */
	int64_t ended;
	int64_t elapsed;
	uint64_t steady_bytes; /* as above, but only until the job began to stop */
	int64_t steady_elapsed;
	struct histogram latency; /* of operations */

	/* Only job.c uses these. */
	struct stream *streams;
	SLIST_HEAD(, stream) idle;
	unsigned busy;
	uint64_t started; /* operations */
	int64_t next_start;
};

/*
 * Runs jobs side by side on one mount. They start operations for `duration`, or, if the first
 * has a limit, until all limits are reached, and then finish what they began.
 */
void jobs_run(struct job *jobs, size_t count, int64_t duration);

/* A signal handler: from now on, jobs that go by the time start no more operations. */
void jobs_end_early(int signal_number);

/* Sends the stream's request, and hands the reply to `step`. */
void stream_call(struct stream *stream, stream_step *step);

/* Ends the operation. It is a stream_step, so that it can be the last step of a chain. */
stream_step stream_finish;

#endif
