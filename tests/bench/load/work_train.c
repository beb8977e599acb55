/*
 * One epoch of training. Each stream is a loader thread, which opens the next file of a shuffled
 * order and reads it as Linux does: the part that the thread waits for, and one part ahead. The
 * samples go to a simulated accelerator, and the loaders wait while its queue is full.
 */
#include <err.h>
#include <stdlib.h>
#include <xxhash.h>

#include "accelerator.h"
#include "work.h"

#define READ_AHEAD (128 * 1024)
#define WINDOW 2

struct part {
	struct loader *loader;
	struct call call;
	uint64_t end;
	bool in_flight;
};

struct loader {
	struct stream *stream;
	void (*resume)(struct loader *loader); /* set while it waits for room in the queue */
	struct part parts[WINDOW];
	uint64_t requested, consumed; /* parts of the file */
};

struct epoch {
	struct accelerator accelerator;
	uint32_t *order;
	struct loader *loaders; /* one for each stream */
	unsigned calls_sent;
};

static struct loader *
loader_of(const struct stream *stream)
{
	const struct epoch *epoch = stream->job->state;

	return &epoch->loaders[stream - stream->job->streams];
}

/* With nconnect, Linux gives each call to the next connection. */
static unsigned
next_conn_index(const struct job *job)
{
	struct epoch *epoch = job->state;

	return epoch->calls_sent++;
}

/* Returns the offset of part number `index`, or the end of the file if that comes first. */
static uint64_t
part_offset(const struct stream *stream, uint64_t index)
{
	uint64_t offset = index * (stream->job->size < READ_AHEAD ? stream->job->size : READ_AHEAD);

	return offset < stream->end ? offset : stream->end;
}

static uint64_t
samples_before(const struct stream *stream, uint64_t offset)
{
	uint64_t size = stream->job->mount->options->sample_size;

	return size != 0 ? offset / size : offset == stream->end;
}

static bool
must_wait(struct loader *loader, void (*resume)(struct loader *loader))
{
	const struct epoch *epoch = loader->stream->job->state;

	loader->resume = accelerator_has_room(&epoch->accelerator) ? NULL : resume;
	return loader->resume != NULL;
}

static void
send_part(struct part *part)
{
	const struct job *job = part->loader->stream->job;

	part->call.request.count = (uint32_t)(part->end - part->call.request.offset);
	part->call.conn_index = next_conn_index(job);
	part->in_flight = true;
	client_submit(job->mount->client, &part->call);
}

static void
fill_window(struct loader *loader)
{
	const struct stream *stream = loader->stream;

	while (loader->requested < loader->consumed + WINDOW &&
	       part_offset(stream, loader->requested) < stream->end) {
		struct part *part = &loader->parts[loader->requested % WINDOW];

		part->call.request = stream->call.request;
		part->call.request.procedure = PROC_READ;
		part->call.request.offset = part_offset(stream, loader->requested);
		part->end = part_offset(stream, ++loader->requested);
		send_part(part);
	}
}

/* Consumes the parts that have arrived, in order, and asks for more. */
static void
consume_parts(struct loader *loader)
{
	struct stream *stream = loader->stream;
	struct epoch *epoch = stream->job->state;
	uint64_t offset;

	while ((offset = part_offset(stream, loader->consumed)) < stream->end) {
		const struct part *part = &loader->parts[loader->consumed % WINDOW];

		if (must_wait(loader, consume_parts))
			return;
		fill_window(loader);
		if (part->in_flight)
			return;
		loader->consumed++;
		accelerator_deliver(&epoch->accelerator,
				    samples_before(stream, part->end) -
					    samples_before(stream, offset),
				    clock_now());
	}
	stream_finish(stream, NULL);
}

static void
handle_part(void *owner, const struct reply *reply)
{
	struct part *part = owner;
	struct stream *stream = part->loader->stream;

	stream->job->calls++;
	work_handle_data(stream, &part->call.request, reply);
	if (part->call.request.offset < part->end) {
		send_part(part);
		return;
	}
	part->in_flight = false;
	consume_parts(part->loader);
}

static void
handle_access(struct stream *stream, const struct reply *reply)
{
	(void)reply;
	consume_parts(loader_of(stream));
}

static void
handle_size(struct stream *stream, const struct reply *reply)
{
	work_expect_size(stream->job, stream->name, reply->size);
	stream->end = reply->size;
	stream->call.request.procedure = PROC_ACCESS;
	stream->call.conn_index = next_conn_index(stream->job);
	stream_call(stream, handle_access);
}

static void
handle_lookup(struct stream *stream, const struct reply *reply)
{
	work_handle_lookup(stream, reply, handle_size);
}

static void
open_file(struct loader *loader)
{
	if (must_wait(loader, open_file))
		return;
	loader->requested = loader->consumed = 0;
	loader->stream->call.conn_index = next_conn_index(loader->stream->job);
	stream_call(loader->stream, handle_lookup);
}

static void
start(struct stream *stream, uint64_t index)
{
	const struct epoch *epoch = stream->job->state;

	work_name_file(stream, PROC_LOOKUP, epoch->order[index]);
	open_file(loader_of(stream));
}

static int64_t
tick(struct job *job, int64_t now)
{
	struct epoch *epoch = job->state;

	accelerator_advance(&epoch->accelerator, now);
	for (struct loader *loader = epoch->loaders; loader < epoch->loaders + job->depth; loader++)
		if (loader->resume != NULL)
			loader->resume(loader);
	return accelerator_advance(&epoch->accelerator, now);
}

/* This is the inside-out form of the Fisher-Yates shuffle. */
static void
shuffle(uint32_t *order, uint64_t count, uint64_t seed)
{
	for (uint64_t i = 0; i < count; i++) {
		uint64_t other = XXH3_64bits_withSeed(&i, sizeof(i), seed) % (i + 1);

		order[i] = order[other];
		order[other] = (uint32_t)i;
	}
}

static void
prepare(struct job *job)
{
	const struct options *options = job->mount->options;
	struct epoch *epoch = calloc(1, sizeof(*epoch));

	if (epoch == NULL || (epoch->order = calloc(options->files, sizeof(uint32_t))) == NULL ||
	    (epoch->loaders = calloc(job->depth, sizeof(struct loader))) == NULL)
		err(EXIT_FAILURE, "epoch");
	job->state = epoch;
	epoch->accelerator = (struct accelerator){ .batch = options->batch,
						   .queue = options->queue,
						   .step = options->step };
	shuffle(epoch->order, options->files, options->seed);
	for (unsigned i = 0; i < job->depth; i++) {
		struct loader *loader = &epoch->loaders[i];

		loader->stream = &job->streams[i];
		for (struct part *part = loader->parts; part < loader->parts + WINDOW; part++)
			*part = (struct part){ .loader = loader,
					       .call = { .done = handle_part, .owner = part } };
	}
	work_find_target(job);
}

static void
finish(struct job *job)
{
	struct epoch *epoch = job->state;

	job->samples = epoch->accelerator.samples;
	job->accelerator_use = accelerator_use(&epoch->accelerator, job->ended);
	free(epoch->order);
	free(epoch->loaders);
	free(epoch);
}

const struct work work_train = {
	.name = "train",
	.help = "one shuffled epoch over --files, by --depth loaders that feed an accelerator",
	.prepare = prepare,
	.start = start,
	.tick = tick,
	.finish = finish,
};
