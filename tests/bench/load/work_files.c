/* Whole small files, each with the calls that Linux makes to open and read a cold one. */
#include "work.h"

static void
take_access(struct stream *stream, const struct reply *reply)
{
	if (stream->end == 0)
		stream_finish(stream, reply);
	else
		work_read_to_end(stream);
}

static void
take_size(struct stream *stream, const struct reply *reply)
{
	work_expect_size(stream->job, stream->name, reply->size);
	stream->end = reply->size;
	stream->call.request.procedure = PROC_ACCESS;
	stream_call(stream, take_access);
}

static void
take_lookup(struct stream *stream, const struct reply *reply)
{
	work_take_lookup(stream, reply, take_size);
}

static void
start(struct stream *stream, uint64_t index)
{
	work_name_file(stream, PROC_LOOKUP, index % stream->job->mount->options->files);
	stream_call(stream, take_lookup);
}

const struct work work_files = {
	.name = "files",
	.help = "LOOKUP, ACCESS and READ each of --files in turn",
	.prepare = work_find_target,
	.start = start,
};
