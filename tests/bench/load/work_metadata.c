/* Workloads of the smallest calls, which show the fixed cost of a call. */
#include <err.h>
#include <stdlib.h>

#include "work.h"

static void
call_on_target(struct stream *stream, enum procedure procedure, const struct handle *handle)
{
	stream->call.request = (struct request){ .procedure = procedure,
						 .handle = handle,
						 .name = stream->job->mount->options->file };
	stream_call(stream, stream_finish);
}

/* The job's state is the handles of --files. */
static void
find_files(struct job *job)
{
	uint64_t count = job->mount->options->files;
	struct stream finder = { .job = job };
	struct handle *handles;

	work_find_target(job);
	if (count == 0)
		return;
	if ((job->state = handles = calloc(count, sizeof(*handles))) == NULL)
		err(EXIT_FAILURE, "handles");
	for (uint64_t number = 0; number < count; number++) {
		work_name_file(&finder, PROC_LOOKUP, number);
		handles[number] =
			client_call(job->mount->client, finder.call.request, STATUS_OK).handle;
	}
}

static void
free_handles(struct job *job)
{
	free(job->state);
}

static void
start_getattr(struct stream *stream, uint64_t index)
{
	const struct job *job = stream->job;
	const struct handle *handles = job->state;
	uint64_t count = job->mount->options->files;

	call_on_target(stream, PROC_GETATTR,
		       count == 0 ? &job->target : &handles[work_random_below(index, count)]);
}

static void
start_lookup(struct stream *stream, uint64_t index)
{
	const struct mount *mount = stream->job->mount;

	if (mount->options->files == 0) {
		call_on_target(stream, PROC_LOOKUP, &mount->root);
		return;
	}
	work_name_file(stream, PROC_LOOKUP, work_random_below(index, mount->options->files));
	stream_call(stream, stream_finish);
}

static void
start_remove(struct stream *stream, uint64_t index)
{
	work_name_file(stream, PROC_REMOVE, index);
	stream_call(stream, stream_finish);
}

const struct work work_getattr = {
	.name = "getattr",
	.help = "GETATTR of --file, or of its --files at random",
	.prepare = find_files,
	.start = start_getattr,
	.finish = free_handles,
};

const struct work work_lookup = {
	.name = "lookup",
	.help = "LOOKUP of --file, or of its --files at random",
	.prepare = work_find_target,
	.start = start_lookup,
};

const struct work work_remove = {
	.name = "remove",
	.help = "REMOVE each of --files once, whatever the time",
	.writes = true,
	.prepare = work_find_target,
	.start = start_remove,
};
