/* A run of a quest's parts within one block, on its way from the NAS to the engine. */
#include <stdlib.h>

#include "proxy/base/memory.h"
#include "proxy/cluster/quest.h"
#include "proxy/cluster/words.h"
#include "proxy/meta/meta.h"

struct haul {
	struct quest *quest;
	struct part *first, *end;
	uint32_t size, got;
	struct request request;
};

void
part_disclaim(struct part *part)
{
	if (part->claimed)
		SEND_WORDS(part->quest->stage->client, NULL, NULL, part->chunk->key, "DEL",
			   part->chunk->key);
	part->claimed = false;
}

static void
on_stored(void *context, const redisReply *reply)
{
	struct quest *quest = context;
	bool full = reply != NULL && reply->type == REDIS_REPLY_ERROR &&
		    strncmp(reply->str, "OOM", strlen("OOM")) == 0;

	if (reply == NULL || reply->type != REDIS_REPLY_STATUS)
		quest_fail(quest, full ? NFS3_OK : TIER_UNREACHED);
	quest->commands--;
	quest_advance(quest);
}

/* Only a warm-up waits to hear that it is stored. */
static void
store(struct part *part)
{
	struct quest *quest = part->quest;
	const struct chunk *chunk = part->chunk;
	struct engine_command command =
		WORDS_COMMAND(chunk->key, "SET", chunk->key, "", "PX", room_life(part->lodging));
	struct iovec *value = &command.words[2];
	bool waits = quest->request->share_mode != SHARE_MODE_NONE;

	value->iov_len = chunk->size + SEAL_OVERHEAD;
	value->iov_base = must(malloc(value->iov_len));
	seal_close(&chunk->seal, chunk->key, part_data(part), chunk->size, value->iov_base);
	if (engine_send(quest->stage->client, &command, waits ? on_stored : NULL, quest)) {
		quest->stage->tier->stored_bytes += chunk->size;
		quest->commands += waits;
		part->claimed = false;
	} else if (waits) {
		quest_fail(quest, TIER_UNREACHED);
	}
	free(value->iov_base);
}

/* If the data and the size disagree, the file was changing. */
static bool
is_of_the_edition(struct haul *haul)
{
	const struct quest *quest = haul->quest;
	struct request *request = &haul->request;
	const READ3resok *ok = &request->reply.results.read.READ3res_u.resok;
	const fattr3 *attributes = reply_attributes(&request->reply, request->call.proc);
	struct file_view view;

	quest->stage->bare_replies = attributes == NULL;
	if (recall_count(quest->stage, &request->call.args.handle) != quest->recalls)
		return false;
	metacache_view(quest->stage->volume, &request->call.args.handle, NULL, meta_now(), &view);
	return attributes != NULL && version_equal(attributes, &quest->attributes) && view.known &&
	       !view.mutating && version_equal(&view.attributes, attributes) && ok->count > 0 &&
	       (!ok->eof || request->call.args.read.offset + ok->count == attributes->size);
}

static void on_reply(struct request *request, void *context);

static void
ask_for_the_rest(struct haul *haul)
{
	struct request *request = &haul->request;

	request->xid = 0;
	request->call.args.read =
		(READ3args){ haul->quest->request->call.args.handle,
			     haul->first->chunk->offset + haul->got, haul->size - haul->got };
	request_submit(request, haul->quest->stage->stage.next, on_reply, haul);
}

static void
deliver(const struct haul *haul)
{
	struct request_trace *note = &haul->quest->request->trace;

	note->source = haul->request.trace.source;
	note->link = haul->request.trace.link;
	for (struct part *part = haul->first; part < haul->end; part++) {
		part->state = PART_DONE;
		if (part->lodging != LODGING_NONE)
			store(part);
	}
}

static void
on_reply(struct request *request, void *context)
{
	const READ3resok *ok = &request->reply.results.read.READ3res_u.resok;
	struct haul *haul = context;
	struct quest *quest = haul->quest;

	if (!request_succeeded(request)) {
		quest->refused |= request_propagate_jukebox(request, quest->request);
		quest_fail(quest, reply_status(&request->reply));
	} else if (!is_of_the_edition(haul)) {
		quest_fail(quest, NFS3ERR_JUKEBOX);
	} else {
		memcpy(part_data(haul->first) + haul->got, ok->data.data_val, ok->count);
		haul->got += ok->count;
		if (haul->got < haul->size) {
			reply_clear(&request->reply);
			ask_for_the_rest(haul);
			return;
		}
		deliver(haul);
	}
	request_clear(request);
	free(haul);
	quest->hauls--;
	quest_advance(quest);
}

/* Returns the part after its last. */
static struct part *
start_haul(struct quest *quest, struct part *first)
{
	const struct request *cause = quest->request;
	struct haul *haul = NEW(struct haul);
	struct part *end = first;

	do {
		end->state = PART_FETCHING;
		haul->size += end++->chunk->size;
	} while (end < quest->parts + quest->count && end->state == PART_TO_FETCH &&
		 end->chunk->offset % BLOCK_SIZE != 0);
	haul->quest = quest;
	haul->first = first;
	haul->end = end;
	haul->request.call.proc = &procs[NFS3_READ];
	haul->request.call.caller = cause->call.caller;
	haul->request.purpose = cause->purpose;
	request_inherit_limits(&haul->request, cause);
	quest->hauls++;
	quest->fetched = true;
	ask_for_the_rest(haul);
	return end;
}

void
haul_parts(struct quest *quest)
{
	for (struct part *part = quest->parts; part < quest->parts + quest->count;)
		part = part->state == PART_TO_FETCH ? start_haul(quest, part) : part + 1;
}
