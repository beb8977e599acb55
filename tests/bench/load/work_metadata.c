/* The smallest calls, which show the cost of a call as such. */
#include "work.h"

static void
call_on_target(struct stream *stream, enum procedure procedure, const struct handle *handle)
{
	stream->call.request = (struct request){ .procedure = procedure,
						 .handle = handle,
						 .name = stream->job->mount->options->file };
	stream_call(stream, stream_finish);
}

static void
start_getattr(struct stream *stream, uint64_t index)
{
	(void)index;
	call_on_target(stream, PROC_GETATTR, &stream->job->target);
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
	.help = "GETATTR of --file",
	.prepare = work_find_target,
	.start = start_getattr,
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
