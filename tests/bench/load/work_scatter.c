/* Small reads all over a tree. Files are numbered on from one folder to the next. */
#include <err.h>
#include <stdlib.h>

#include "work.h"

struct leaf {
	struct handle handle;
	uint64_t key;
};

static struct handle
look_up(struct stream *finder, const struct handle *folder, uint64_t number)
{
	work_name_file(finder, PROC_LOOKUP, number);
	finder->call.request.handle = folder;
	return client_call(finder->job->mount->client, finder->call.request, STATUS_OK).handle;
}

static void
prepare(struct job *job)
{
	const struct options *options = job->mount->options;
	struct leaf *leaves = calloc(options->folders * options->files, sizeof(*leaves));
	struct stream finder = { .job = job };

	if ((job->state = leaves) == NULL)
		err(EXIT_FAILURE, "handles");
	work_find_target(job);
	for (uint64_t i = 0; i < options->folders; i++) {
		struct handle folder = look_up(&finder, &job->target, i);

		for (uint64_t n = i * options->files; n < (i + 1) * options->files; n++) {
			leaves[n].handle = look_up(&finder, &folder, n);
			leaves[n].key = finder.call.request.key;
		}
	}
	job->target_size = options->file_size;
}

static void
start(struct stream *stream, uint64_t index)
{
	const struct job *job = stream->job;
	uint64_t count = job->mount->options->folders * job->mount->options->files;
	uint64_t place = work_random_below(index, count * work_block_count(job));
	const struct leaf *leaf = (const struct leaf *)job->state + place % count;

	work_aim_at_block(stream, place / count);
	stream->call.request.handle = &leaf->handle;
	stream->call.request.key = leaf->key;
	work_read_to_end(stream);
}

static void
conclude(struct job *job)
{
	free(job->state);
}

const struct work work_scatter = {
	.name = "scatter",
	.help = "read at random in --folders of --files each, of --file-size",
	.prepare = prepare,
	.start = start,
	.conclude = conclude,
};
