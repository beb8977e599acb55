/* Small reads all over a tree. Files are numbered on from one directory to the next. */
#include <err.h>
#include <stdlib.h>

#include "work.h"

struct scatter_file {
	struct handle handle;
	uint64_t key;
};

static struct handle
look_up(struct stream *finder, const struct handle *dir, uint64_t number)
{
	work_name_file(finder, PROC_LOOKUP, number);
	finder->call.request.handle = dir;
	return client_call(finder->job->mount->client, finder->call.request, STATUS_OK).handle;
}

static void
prepare(struct job *job)
{
	const struct options *options = job->mount->options;
	struct scatter_file *files = calloc(options->dirs * options->files, sizeof(*files));
	struct stream finder = { .job = job };

	if ((job->state = files) == NULL)
		err(EXIT_FAILURE, "handles");
	work_find_target(job);
	for (uint64_t i = 0; i < options->dirs; i++) {
		struct handle dir = look_up(&finder, &job->target, i);

		for (uint64_t n = i * options->files; n < (i + 1) * options->files; n++) {
			files[n].handle = look_up(&finder, &dir, n);
			files[n].key = finder.call.request.key;
		}
	}
	job->target_size = options->file_size;
}

static void
start(struct stream *stream, uint64_t index)
{
	const struct job *job = stream->job;
	uint64_t count = job->mount->options->dirs * job->mount->options->files;
	uint64_t choice = work_random_below(index, count * work_block_count(job));
	const struct scatter_file *scatter_file =
		(const struct scatter_file *)job->state + choice % count;

	work_set_block(stream, choice / count);
	stream->call.request.handle = &scatter_file->handle;
	stream->call.request.key = scatter_file->key;
	work_read_to_end(stream);
}

static void
finish(struct job *job)
{
	free(job->state);
}

const struct work work_scatter = {
	.name = "scatter",
	.help = "read at random in --folders of --files each, of --file-size",
	.prepare = prepare,
	.start = start,
	.finish = finish,
};
