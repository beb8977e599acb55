#include "work.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "pattern.h"

const struct work *const works[] = {
	&work_read,   &work_random, &work_scatter, &work_files, &work_train,  &work_getattr,
	&work_lookup, &work_list,   &work_write,   &work_make,  &work_remove, NULL,
};

const struct work *
work_find(const char *name)
{
	const struct work *const *work = works;

	while (*work != NULL && strcmp((*work)->name, name) != 0)
		work++;
	return *work;
}

void
work_find_target(struct job *job)
{
	struct mount *mount = job->mount;
	struct request request = { .procedure = PROC_LOOKUP,
				   .handle = &mount->root,
				   .name = mount->options->file };

	job->target = client_call(mount->client, request, STATUS_OK).handle;
	request.procedure = PROC_GETATTR;
	request.handle = &job->target;
	job->target_size = client_call(mount->client, request, STATUS_OK).size;
	job->key =
		pattern_key(mount->options->first_name ? mount->options->first_name : request.name);
}

uint64_t
work_block_count(const struct job *job)
{
	return (job->target_size + job->size - 1) / job->size;
}

void
work_set_block(struct stream *stream, uint64_t block)
{
	const struct job *job = stream->job;
	uint64_t offset = block * job->size;

	stream->call.request = (struct request){
		.handle = &job->target,
		.name = job->mount->options->file,
		.key = job->key,
		.offset = offset,
	};
	stream->end = job->target_size - offset < job->size ? job->target_size : offset + job->size;
}

void
work_expect_size(const struct job *job, const char *name, uint64_t size)
{
	uint64_t expected = job->mount->options->file_size;

	if (expected != 0 && size != expected)
		errx(EXIT_FAILURE, "%s has %" PRIu64 " bytes, not %" PRIu64, name, size, expected);
}

uint64_t
work_random_below(uint64_t index, uint64_t bound)
{
	return XXH3_64bits(&index, sizeof(index)) % bound;
}

void
work_name_file(struct stream *stream, enum procedure procedure, uint64_t number)
{
	int digits = (int)stream->job->mount->options->digits;

	snprintf(stream->name, sizeof(stream->name), "%0*" PRIu64, digits, number);
	stream->call.request = (struct request){
		.procedure = procedure,
		.handle = &stream->job->target,
		.name = stream->name,
		.key = pattern_key(stream->name),
	};
}

void
work_handle_lookup(struct stream *stream, const struct reply *reply, stream_step *handle_size)
{
	stream->file = reply->handle;
	stream->call.request.handle = &stream->file;
	if (reply->has_size) {
		handle_size(stream, reply);
		return;
	}
	stream->call.request.procedure = PROC_GETATTR;
	stream_call(stream, handle_size);
}

uint32_t
work_next_count(const struct stream *stream)
{
	uint64_t left = stream->end - stream->call.request.offset;

	return left < stream->job->size ? (uint32_t)left : stream->job->size;
}

static void
advance(struct request *request, const struct reply *reply)
{
	if (reply->count == 0 || reply->count > request->count)
		errx(EXIT_FAILURE, "%s %s: asked for %u bytes at offset %" PRIu64 " and got %u",
		     procedure_name(request->procedure), request->name, request->count,
		     request->offset, reply->count);
	request->offset += reply->count;
}

bool
work_advance(struct stream *stream, const struct reply *reply)
{
	advance(&stream->call.request, reply);
	return stream->call.request.offset == stream->end;
}

static void
check_data(const struct request *request, const struct reply *reply)
{
	size_t right = pattern_check(request->key, request->offset, reply->data, reply->count);

	if (right < reply->count)
		errx(EXIT_FAILURE, "READ %s: wrong byte at offset %" PRIu64, request->name,
		     request->offset + right);
}

void
work_handle_data(struct stream *stream, struct request *request, const struct reply *reply)
{
	if (reply->eof && request->offset + reply->count < stream->end)
		errx(EXIT_FAILURE, "READ %s: early end of file at offset %" PRIu64, request->name,
		     request->offset + reply->count);
	if (stream->job->mount->options->verify)
		check_data(request, reply);
	stream->job->bytes += reply->count;
	advance(request, reply);
}

static void
handle_data(struct stream *stream, const struct reply *reply)
{
	work_handle_data(stream, &stream->call.request, reply);
	if (stream->call.request.offset == stream->end)
		stream_finish(stream, reply);
	else
		work_read_to_end(stream);
}

void
work_read_to_end(struct stream *stream)
{
	stream->call.request.procedure = PROC_READ;
	stream->call.request.count = work_next_count(stream);
	stream_call(stream, handle_data);
}
