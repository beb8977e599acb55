/*
 * Writes to one file as a kernel client makes them: UNSTABLE, with one COMMIT at a time going on
 * beside them. What was written under another verifier than its COMMIT's is written again
 * (RFC 1813 section 3.3.21). The job ends only when all is committed.
 */
#include <err.h>
#include <stdlib.h>

#include "work.h"

#define DEFAULT_FILE_SIZE (UINT64_C(1) << 30)

/* Without this limit, a server whose verifier keeps changing would keep us writing forever. */
#define MAX_FAILED_COMMITS 100

struct extent {
	uint64_t offset, end;
	uint64_t verifier;
};

struct extents {
	struct extent *items;
	size_t count, capacity;
};

struct writer {
	struct call commit;
	int64_t commit_started;
	struct extents uncommitted; /* acknowledged since the last COMMIT was sent */
	struct extents committing;  /* empty unless a COMMIT is in flight */
	struct extents lost;
	uint64_t uncommitted_bytes;
	unsigned failed_commits; /* in a row */
};

static void
push(struct extents *list, struct extent extent)
{
	if (list->count == list->capacity) {
		list->capacity = 2 * list->capacity + 64;
		list->items = reallocarray(list->items, list->capacity, sizeof(extent));
		if (list->items == NULL)
			err(EXIT_FAILURE, "uncommitted writes");
	}
	list->items[list->count++] = extent;
}

static stream_step handle_write;

static void
write_to_end(struct stream *stream)
{
	stream->call.request.procedure = PROC_WRITE;
	stream->call.request.count = work_next_count(stream);
	stream_call(stream, handle_write);
}

static void
handle_write(struct stream *stream, const struct reply *reply)
{
	struct writer *writer = stream->job->state;
	uint64_t offset = stream->call.request.offset;

	if (!reply->stable) {
		push(&writer->uncommitted,
		     (struct extent){ offset, offset + reply->count, reply->verifier });
		writer->uncommitted_bytes += reply->count;
	}
	if (work_advance(stream, reply))
		stream_finish(stream, reply);
	else
		write_to_end(stream);
}

static void
handle_commit(void *owner, const struct reply *reply)
{
	struct job *job = owner;
	struct writer *writer = job->state;
	size_t lost_before = writer->lost.count;
	int64_t took = clock_now() - writer->commit_started;

	job->calls++;
	if (took > job->longest_commit)
		job->longest_commit = took;
	for (size_t i = 0; i < writer->committing.count; i++)
		if (writer->committing.items[i].verifier != reply->verifier)
			push(&writer->lost, writer->committing.items[i]);
	writer->committing.count = 0;

	if (writer->lost.count == lost_before)
		writer->failed_commits = 0;
	else if (++writer->failed_commits == MAX_FAILED_COMMITS)
		errx(EXIT_FAILURE, "COMMIT %s: the write verifier changed %d times in a row",
		     writer->commit.request.name, MAX_FAILED_COMMITS);
}

/* Removes and creates the file, so that bytes from an earlier run cannot pass --verify. */
static void
prepare(struct job *job)
{
	struct mount *mount = job->mount;
	const char *name = mount->options->file;
	struct request request = { .procedure = PROC_REMOVE, .handle = &mount->root, .name = name };
	struct writer *writer = calloc(1, sizeof(*writer));

	if (writer == NULL)
		err(EXIT_FAILURE, "writer");
	job->state = writer;
	client_call(mount->client, request, STATUS_NOENT);
	request.procedure = PROC_CREATE;
	client_call(mount->client, request, STATUS_OK);
	work_find_target(job);
	job->target_size =
		mount->options->file_size ? mount->options->file_size : DEFAULT_FILE_SIZE;
	if (mount->options->allocate)
		client_call(mount->client,
			    (struct request){ .procedure = PROC_WRITE,
					      .handle = &job->target,
					      .name = name,
					      .offset = job->target_size - 1,
					      .count = 1 },
			    STATUS_OK);

	writer->commit = (struct call){
		.request = { .procedure = PROC_COMMIT, .handle = &job->target, .name = name },
		.done = handle_commit,
		.owner = job,
	};
}

static void
start(struct stream *stream, uint64_t index)
{
	work_set_block(stream, index % work_block_count(stream->job));
	/* The bytes are counted here, so that those that must be written twice count once. */
	stream->job->bytes += stream->end - stream->call.request.offset;
	write_to_end(stream);
}

static bool
redo_lost(struct stream *stream)
{
	struct writer *writer = stream->job->state;
	struct extent extent;

	if (writer->lost.count == 0)
		return false;
	extent = writer->lost.items[--writer->lost.count];
	work_set_block(stream, extent.offset / stream->job->size);
	stream->call.request.offset = extent.offset;
	stream->end = extent.end;
	stream->job->rewrites++;
	write_to_end(stream);
	return true;
}

static void
send_commit(struct job *job, bool last)
{
	struct writer *writer = job->state;
	struct extents spare = writer->committing;

	if (writer->committing.count > 0 || writer->uncommitted.count == 0)
		return;
	if (!last && writer->uncommitted_bytes < job->mount->options->commit_every)
		return;
	writer->committing = writer->uncommitted;
	writer->uncommitted = spare;
	writer->uncommitted_bytes = 0;
	writer->commit_started = clock_now();
	client_submit(job->mount->client, &writer->commit);
}

static void
read_back(const struct job *job)
{
	struct options options = *job->mount->options;
	struct mount mount = *job->mount;
	uint64_t written = job->bytes < job->target_size ? job->bytes : job->target_size;
	struct job reader = {
		.work = &work_read, .mount = &mount, .depth = job->depth, .size = job->size
	};

	options.file_size = options.allocate ? job->target_size : written;
	mount.options = &options;
	reader.limit = (written + job->size - 1) / job->size;
	jobs_run(&reader, 1, 0);
}

static void
finish(struct job *job)
{
	struct writer *writer = job->state;

	free(writer->uncommitted.items);
	free(writer->committing.items);
	free(writer->lost.items);
	free(writer);
	if (job->mount->options->verify)
		read_back(job);
}

const struct work work_write = {
	.name = "write",
	.help = "replace --file and write it in order, wrapping at --file-size (1G); COMMIT",
	.writes = true,
	.prepare = prepare,
	.start = start,
	.redo_lost = redo_lost,
	.send_commit = send_commit,
	.finish = finish,
};
