/* Makes the calls of `ls -l` under a kernel that keeps no attributes from the listing. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "work.h"

#define LISTING_PAGE (32 * 1024)

static void
list(struct job *job)
{
	const struct options *options = job->mount->options;
	struct request request = { .procedure = PROC_READDIRPLUS,
				   .handle = &job->target,
				   .name = options->file,
				   .count = LISTING_PAGE };
	struct reply page;
	uint64_t names = 0;

	work_find_target(job);
	do {
		page = client_call(job->mount->client, request, STATUS_OK);
		job->calls++;
		names += page.count;
		if (!page.eof && (page.cookie == 0 || page.cookie == request.offset))
			errx(EXIT_FAILURE, "the listing of %s does not advance", options->file);
		request.offset = page.cookie;
		request.verifier = page.verifier;
	} while (!page.eof);
	if (names != options->files)
		errx(EXIT_FAILURE, "%s lists %" PRIu64 " files, not %" PRIu64, options->file, names,
		     options->files);
}

static void
handle_attributes(struct stream *stream, const struct reply *reply)
{
	work_expect_size(stream->job, stream->name, reply->size);
	stream_finish(stream, reply);
}

static void
handle_lookup(struct stream *stream, const struct reply *reply)
{
	stream->file = reply->handle;
	stream->call.request.procedure = PROC_GETATTR;
	stream->call.request.handle = &stream->file;
	stream_call(stream, handle_attributes);
}

static void
start_stat(struct stream *stream, uint64_t index)
{
	work_name_file(stream, PROC_LOOKUP, index);
	stream_call(stream, handle_lookup);
}

const struct work work_list = {
	.name = "list",
	.help = "READDIRPLUS, untimed; then LOOKUP and GETATTR each of --files once",
	.prepare = list,
	.start = start_stat,
};
