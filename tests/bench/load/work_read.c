/* Reads of one file, in order or at random. */
#include <err.h>
#include <stdlib.h>

#include "work.h"

static void
prepare(struct job *job)
{
	const char *name = job->mount->options->file;

	work_find_target(job);
	work_expect_size(job, name, job->target_size);
	if (job->target_size == 0)
		errx(EXIT_FAILURE, "%s is empty; fill it with --work make", name);
}

static void
start_in_order(struct stream *stream, uint64_t index)
{
	work_set_block(stream, index % work_block_count(stream->job));
	work_read_to_end(stream);
}

static void
start_at_random(struct stream *stream, uint64_t index)
{
	work_set_block(stream, work_random_below(index, work_block_count(stream->job)));
	work_read_to_end(stream);
}

const struct work work_read = {
	.name = "read",
	.help = "read --file in order, over and over",
	.prepare = prepare,
	.start = start_in_order,
};

const struct work work_random = {
	.name = "random-read",
	.help = "read --file at random multiples of --size",
	.prepare = prepare,
	.start = start_at_random,
};
