/* Reads whole small files, with the calls that Linux makes to open and read an uncached one. */
#include "work.h"

static void
handle_access(struct stream *stream, const struct reply *reply)
{
	if (stream->end == 0)
		stream_finish(stream, reply);
	else
		work_read_to_end(stream);
}

static void
handle_size(struct stream *stream, const struct reply *reply)
{
	work_expect_size(stream->job, stream->name, reply->size);
	stream->end = reply->size;
	stream->call.request.procedure = PROC_ACCESS;
	stream_call(stream, handle_access);
}

static void
handle_lookup(struct stream *stream, const struct reply *reply)
{
	work_handle_lookup(stream, reply, handle_size);
}

static void
start(struct stream *stream, uint64_t index)
{
	work_name_file(stream, PROC_LOOKUP, index % stream->job->mount->options->files);
	stream_call(stream, handle_lookup);
}

const struct work work_files = {
	.name = "files",
	.help = "LOOKUP, ACCESS and READ each of --files in turn",
	.prepare = work_find_target,
	.start = start,
};
