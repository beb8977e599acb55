/* Fetches consecutive parts of one block from the NAS, and stores them in Redis. */
#include <stdlib.h>

#include "proxy/cluster/tier_read.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

struct tier_fill {
	struct tier_read *read;
	struct tier_part *first, *end;
	uint32_t size, received;
	struct request request;
};

void
release_claim(struct tier_part *part)
{
	if (part->claimed)
		REDIS_SEND(part->read->stage->client, NULL, NULL, part->chunk->key, "DEL",
			   part->chunk->key);
	part->claimed = false;
}

static void
on_store_reply(void *context, const redisReply *reply)
{
	struct tier_read *read = context;
	bool full = reply != NULL && reply->type == REDIS_REPLY_ERROR &&
		    strncmp(reply->str, "OOM", strlen("OOM")) == 0;

	if (reply == NULL || reply->type != REDIS_REPLY_STATUS)
		fail_read(read, full ? NFS3_OK : TIER_UNREACHABLE);
	read->pending_commands--;
	schedule_step(read);
}

/* Stores a fetched part, which replaces our claim. Only a warm-up waits for the reply. */
static void
store_part(struct tier_part *part)
{
	struct tier_read *read = part->read;
	const struct tier_chunk *chunk = part->chunk;
	struct redis_command command = REDIS_COMMAND(chunk->key, "SET", chunk->key, "", "PX",
						     retention_ttl_ms(part->retention));
	struct iovec *value = &command.args[2];
	bool wait_for_reply = read->request->share_mode != SHARE_MODE_NONE;

	value->iov_len = chunk->size + AEAD_OVERHEAD;
	value->iov_base = must(malloc(value->iov_len));
	aead_encrypt(&chunk->aead, chunk->key, part_data(part), chunk->size, value->iov_base);
	if (redis_send(read->stage->client, &command, wait_for_reply ? on_store_reply : NULL,
		       read)) {
		read->stage->tier->stored_bytes += chunk->size;
		read->pending_commands += wait_for_reply;
		part->claimed = false;
	} else if (wait_for_reply) {
		fail_read(read, TIER_UNREACHABLE);
	}
	free(value->iov_base);
}

/*
 * Returns whether the fill's reply belongs to the version from which the keys were derived. An
 * empty reply, or an end of file that disagrees with the size, means that the file was changing.
 */
static bool
is_expected_version(struct tier_fill *fill)
{
	const struct tier_read *read = fill->read;
	struct request *request = &fill->request;
	const READ3resok *ok = &request->reply.results.read.READ3res_u.resok;
	const fattr3 *attributes = reply_attributes(&request->reply, request->call.proc);
	struct file_view view;

	read->stage->nas_omits_attributes = attributes == NULL;
	if (tier_write_seq(read->stage, &request->call.args.handle) != read->write_seq)
		return false;
	metacache_view(read->stage->meta_export, &request->call.args.handle, NULL, meta_now(),
		       &view);
	return attributes != NULL && version_equal(attributes, &read->attributes) && view.known &&
	       !view.mutating && version_equal(&view.attributes, attributes) && ok->count > 0 &&
	       (!ok->eof || request->call.args.read.offset + ok->count == attributes->size);
}

static void on_fill_reply(struct request *request, void *context);

/* Asks the NAS for the bytes that the fill still lacks, which also continues a short READ. */
static void
send_fill_read(struct tier_fill *fill)
{
	struct request *request = &fill->request;

	request->xid = 0;
	request->call.args.read = (READ3args){ fill->read->request->call.args.handle,
					       fill->first->chunk->offset + fill->received,
					       fill->size - fill->received };
	request_submit(request, fill->read->stage->stage.next, on_fill_reply, fill);
}

static void
finish_fill(const struct tier_fill *fill)
{
	struct request_trace *trace = &fill->read->request->trace;

	trace->source = fill->request.trace.source;
	trace->link = fill->request.trace.link;
	for (struct tier_part *part = fill->first; part < fill->end; part++) {
		part->state = PART_DONE;
		if (part->retention != RETAIN_NONE)
			store_part(part);
	}
}

static void
on_fill_reply(struct request *request, void *context)
{
	const READ3resok *ok = &request->reply.results.read.READ3res_u.resok;
	struct tier_fill *fill = context;
	struct tier_read *read = fill->read;

	if (!request_succeeded(request)) {
		read->refused_by_limits |= request_propagate_jukebox(request, read->request);
		fail_read(read, reply_status(&request->reply));
	} else if (!is_expected_version(fill)) {
		fail_read(read, NFS3ERR_JUKEBOX);
	} else {
		memcpy(part_data(fill->first) + fill->received, ok->data.data_val, ok->count);
		fill->received += ok->count;
		if (fill->received < fill->size) {
			reply_clear(&request->reply);
			send_fill_read(fill);
			return;
		}
		finish_fill(fill);
	}
	request_clear(request);
	free(fill);
	read->pending_fills--;
	schedule_step(read);
}

/*
 * Fetches the run of PART_TO_FETCH parts that starts at `first`, up to the end of the block.
 * Returns the part after that run.
 */
static struct tier_part *
start_fill(struct tier_read *read, struct tier_part *first)
{
	const struct request *parent = read->request;
	struct tier_fill *fill = NEW(struct tier_fill);
	struct tier_part *end = first;

	do {
		end->state = PART_FETCHING;
		fill->size += end++->chunk->size;
	} while (end < read->parts + read->part_count && end->state == PART_TO_FETCH &&
		 end->chunk->offset % BLOCK_SIZE != 0);
	fill->read = read;
	fill->first = first;
	fill->end = end;
	fill->request.call.proc = &procs[NFS3_READ];
	fill->request.call.caller = parent->call.caller;
	fill->request.purpose = parent->purpose;
	request_inherit_limits(&fill->request, parent);
	read->pending_fills++;
	read->fetched = true;
	send_fill_read(fill);
	return end;
}

void
start_fills(struct tier_read *read)
{
	for (struct tier_part *part = read->parts; part < read->parts + read->part_count;)
		part = part->state == PART_TO_FETCH ? start_fill(read, part) : part + 1;
}
