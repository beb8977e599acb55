/*
 * Creates a directory of files over NFS, one file in each operation. work_write creates a single
 * large file.
 */
#include "work.h"

static stream_step handle_write;

static void
write_to_end(struct stream *stream)
{
	stream->call.request.count = work_next_count(stream);
	stream_call(stream, handle_write);
}

static void
handle_write(struct stream *stream, const struct reply *reply)
{
	stream->job->bytes += reply->count;
	if (work_advance(stream, reply))
		stream_finish(stream, reply);
	else
		write_to_end(stream);
}

static void
handle_lookup(struct stream *stream, const struct reply *reply)
{
	struct request *request = &stream->call.request;

	/* CREATE need not return the handle. */
	if (reply->handle.size == 0 && request->procedure == PROC_CREATE) {
		request->procedure = PROC_LOOKUP;
		stream_call(stream, handle_lookup);
		return;
	}
	stream->file = reply->handle;
	stream->end = stream->job->mount->options->file_size;
	request->procedure = PROC_WRITE;
	request->handle = &stream->file;
	request->stable = true;
	write_to_end(stream);
}

static void
handle_remove(struct stream *stream, const struct reply *reply)
{
	(void)reply;
	stream->call.tolerated = STATUS_OK;
	stream->call.request.procedure = PROC_CREATE;
	stream_call(stream, handle_lookup);
}

static void
start(struct stream *stream, uint64_t index)
{
	work_name_file(stream, PROC_REMOVE, index);
	stream->call.tolerated = STATUS_NOENT;
	stream_call(stream, handle_remove);
}

static void
prepare(struct job *job)
{
	struct mount *mount = job->mount;
	struct request request = { .procedure = PROC_MKDIR,
				   .handle = &mount->root,
				   .name = mount->options->file };

	client_call(mount->client, request, STATUS_EXIST);
	work_find_target(job);
}

static void
finish(struct job *job)
{
	struct job reader = {
		.work = &work_files,
		.mount = job->mount,
		.depth = job->depth,
		.size = job->size,
		.limit = job->limit,
	};

	if (job->mount->options->verify)
		jobs_run(&reader, 1, 0);
}

const struct work work_make = {
	.name = "make",
	.help = "replace --file, or its --files, with --file-size bytes that --verify accepts",
	.writes = true,
	.prepare = prepare,
	.start = start,
	.finish = finish,
};
