#include "proxy/init/link_speed.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define ROUND_TRIP_PROBES 4

/* These bound the search for a file, so that it costs little on a large tree. */
#define MAX_DIRS 64
#define MAX_LISTING_SIZE 32768
#define SEARCH_TIME (2 * SECOND)

/* A smaller file would measure calls per second. The search ends at the first file of FULL_SPAN. */
#define MIN_SPAN (UINT64_C(64) << 10)
#define FULL_SPAN (UINT64_C(8) << 20)

/* Each link reads for LINK_TIME, or for its share of TOTAL_TIME if that is less. */
#define LINK_TIME (250 * MILLISECOND)
#define TOTAL_TIME (8 * SECOND)
#define MAX_IN_FLIGHT 16
#define MAX_READ_SIZE (256U << 10)

struct sample_file {
	struct handle handle;
	uint64_t span; /* the number of bytes at its start that are read */
};

struct read_stream {
	struct survey_link *link;
	const struct sample_file *file;
	int64_t deadline, ended_at;
	uint64_t offset, bytes;
	size_t used;
	struct read_slot {
		struct rpc_task task;
		struct call call;
		struct read_stream *stream;
	} slots[MAX_IN_FLIGHT];
};

static void
measure_round_trip(struct survey_link *link)
{
	for (int i = 0; i < ROUND_TRIP_PROBES; i++) {
		if (!rpc_client_call(&link->client, NFS3_NULL, (union proc_args){ 0 }))
			return;
		if (i == 0 || link->client.round_trip < link->round_trip)
			link->round_trip = link->client.round_trip;
	}
}

static bool
may_read(struct rpc_client *client, nfs_fh3 handle)
{
	union proc_args args = { .access = { handle, ACCESS3_READ } };

	return rpc_client_call(client, NFS3_ACCESS, args) &&
	       reply_status(&client->reply) == NFS3_OK &&
	       (client->reply.results.access.ACCESS3res_u.resok.access & ACCESS3_READ) != 0;
}

/*
 * Adds the subdirectories on the first page of a listing to `dirs`, and returns its largest file.
 * Only allocated bytes count, as a READ of a file that is archived elsewhere would recall it.
 */
static struct sample_file
scan_listing(const struct listing *listing, struct handle dirs[MAX_DIRS], size_t *dir_count)
{
	struct sample_file largest = { 0 };
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, listing, true);
	while (listing_next(&cursor, &entry)) {
		const fattr3 *attributes = reply_optional_attributes(&entry.attributes);
		const nfs_fh3 *handle = &entry.handle.post_op_fh3_u.handle;
		uint64_t span;

		/* The hidden names include "..", and a NAS's directories of snapshots. */
		if (attributes == NULL || !entry.handle.handle_follows || entry.name_size == 0 ||
		    entry.name[0] == '.')
			continue;
		if (attributes->type == NF3DIR && *dir_count < MAX_DIRS)
			handle_set(&dirs[(*dir_count)++], handle);
		span = MIN(MIN(attributes->size, attributes->used), FULL_SPAN);
		if (attributes->type == NF3REG && span > largest.span) {
			largest.span = span;
			handle_set(&largest.handle, handle);
		}
	}
	return largest;
}

/* Searches breadth first, and returns whether it has found a file. */
static bool
find_sample_file(struct survey_link *link, struct sample_file *best)
{
	uint32_t size = MIN(link->max_listing != 0 ? link->max_listing : link->max_read,
			    MIN(link->max_read, MAX_LISTING_SIZE));
	struct rpc_client *client = &link->client;
	struct handle dirs[MAX_DIRS] = { link->identity.handle };
	int64_t deadline = clock_now() + SEARCH_TIME;
	size_t dir_count = 1;

	*best = (struct sample_file){ .span = MIN_SPAN - 1 };
	for (size_t i = 0; i < dir_count && best->span < FULL_SPAN && clock_now() < deadline; i++) {
		READDIRPLUS3args args = { .dir = handle_view(&dirs[i]),
					  .dircount = size,
					  .maxcount = size };
		struct sample_file file;

		if (!rpc_client_call(client, NFS3_READDIRPLUS,
				     (union proc_args){ .readdirplus = args }) ||
		    reply_status(&client->reply) != NFS3_OK)
			continue;
		file = scan_listing(&client->reply.results.listing, dirs, &dir_count);
		if (file.span > best->span && may_read(client, handle_view(&file.handle)))
			*best = file;
	}
	return best->span >= MIN_SPAN;
}

static void on_read_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply);

static void
send_read(struct read_stream *stream, struct read_slot *slot)
{
	uint32_t count = (uint32_t)MIN(MIN(stream->link->max_read, MAX_READ_SIZE),
				       stream->file->span - stream->offset);

	slot->stream = stream;
	slot->call = (struct call){
		.proc = &procs[NFS3_READ],
		.args.read = { handle_view(&stream->file->handle), stream->offset, count },
		.caller = stream->link->client.call.caller,
	};
	slot->task = (struct rpc_task){ .call = &slot->call,
					.xid = rpc_task_new_xid(),
					.done = on_read_done };
	stream->offset = (stream->offset + count) % stream->file->span;
	nas_conn_send(stream->link->client.conn, &slot->task);
}

/*
 * The number of READs in flight starts at one and grows with each reply, so that a slow link has
 * few to finish after the deadline.
 */
static void
on_read_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct read_slot *slot = CONTAINER_OF(task, struct read_slot, task);
	struct read_stream *stream = slot->stream;

	if (outcome != OUTCOME_REPLIED)
		return;
	stream->ended_at = clock_now();
	if (reply_status(reply) == NFS3_OK)
		stream->bytes += reply->results.read.READ3res_u.resok.count;
	else
		stream->deadline = 0;
	reply_clear(reply);
	if (stream->ended_at >= stream->deadline)
		return;
	send_read(stream, slot);
	if (stream->used < MAX_IN_FLIGHT)
		send_read(stream, &stream->slots[stream->used++]);
}

/* Reads on `count` links at once, and returns their total rate. It skips unusable links. */
static double
read_on_links(struct survey_link *links, size_t count, const struct sample_file *file,
	      int64_t duration)
{
	struct read_stream *streams = must(calloc(count, sizeof(*streams)));
	int64_t began_at = clock_now(), ended_at = began_at + 1;
	uint64_t bytes = 0;

	for (size_t i = 0; i < count; i++) {
		struct read_stream *stream = &streams[i];

		stream->link = &links[i];
		stream->file = file;
		stream->deadline = began_at + duration;
		if (links[i].max_read > 0 && links[i].client.conn != NULL)
			send_read(stream, &stream->slots[stream->used++]);
	}
	for (size_t i = 0; i < count; i++) {
		rpc_client_wait(&links[i].client);
		bytes += streams[i].bytes;
		ended_at = MAX(ended_at, streams[i].ended_at);
	}
	free(streams);
	return (double)bytes / clock_seconds(ended_at - began_at);
}

void
link_speed_measure(struct survey *survey)
{
	int64_t count = (int64_t)survey_count(survey, SURVEY_SAME);
	struct survey_link *first = NULL;
	struct sample_file file;

	SURVEY_FOREACH_USABLE(link, survey) {
		measure_round_trip(link);
		if (first == NULL && link->max_read > 0)
			first = link;
	}
	if (first == NULL || !find_sample_file(first, &file))
		return;

	/* This first pass brings the file into the cache of each node. */
	read_on_links(survey->links, survey->link_count, &file, LINK_TIME / 2);
	SURVEY_FOREACH_USABLE(link, survey)
		link->read_rate = read_on_links(link, 1, &file, MIN(LINK_TIME, TOTAL_TIME / count));
	if (count > 1)
		survey->total_read_rate =
			read_on_links(survey->links, survey->link_count, &file, LINK_TIME);
}
