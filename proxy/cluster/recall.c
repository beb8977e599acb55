/*
 * A WRITE that leaves a file's size and times as they were makes no new version, and so no new
 * keys. The chunks that it covers must then leave the tier.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/cluster/quest.h"
#include "proxy/cluster/words.h"
#include "proxy/meta/meta.h"

struct recall {
	struct tier_stage *stage;
	struct request *request;
	fattr3 before;
	bool known, ripe;
	unsigned pending;
};

static void
count_down(struct recall *recall)
{
	struct request *request = recall->request;

	if (--recall->pending > 0)
		return;
	free(recall);
	request_complete(request, request->outcome);
}

static void
on_removed(void *context, const redisReply *reply)
{
	(void)reply;
	count_down(context);
}

/*
 * On any NAS, quick writes fall within one tick of its clock. Those are to a version too young to
 * have been stored, if this host saw it as early as the others did, and do not wait for the engine.
 */
static void
remove_chunks(struct recall *recall, const fattr3 *attributes)
{
	const WRITE3args *args = &recall->request->call.args.write;
	struct edition edition = tier_edition(recall->stage, args->file, attributes);
	struct chunk chunks[CHUNKS_MAX];
	uint32_t size =
		(uint32_t)MIN(MIN(args->count, BLOCK_SIZE), attributes->size - args->offset);
	unsigned count = chunks_of(&edition, args->offset, size, chunks);
	bool waits = recall->ripe || !recall->known;

	for (unsigned i = 0; i < count; i++)
		if (SEND_WORDS(recall->stage->client, waits ? on_removed : NULL, recall,
			       chunks[i].key, "DEL", chunks[i].key))
			recall->pending += waits;
}

/* The version that the file may have kept, or NULL. */
static const fattr3 *
kept_version(struct recall *recall)
{
	struct request *request = recall->request;
	const fattr3 *after = NULL;

	if (request->outcome == OUTCOME_STOPPED)
		return NULL;
	if (request->outcome == OUTCOME_REPLIED)
		after = reply_attributes(&request->reply, request->call.proc);
	if (!recall->known)
		return after;
	return after == NULL || version_equal(after, &recall->before) ? &recall->before : NULL;
}

static void
on_written(struct request *request, void *context)
{
	struct recall *recall = context;
	const fattr3 *kept = kept_version(recall);

	if (kept != NULL && kept->size <= INT64_MAX && request->call.args.write.offset < kept->size)
		remove_chunks(recall, kept);
	count_down(recall);
}

void
recall_write(struct tier_stage *stage, struct request *request)
{
	struct recall *recall = NEW(struct recall);
	struct file_view view = { 0 };

	metacache_view(stage->volume, &request->call.args.write.file, NULL, meta_now(), &view);
	*recall = (struct recall){ .stage = stage,
				   .request = request,
				   .before = view.attributes,
				   .known = view.known,
				   .ripe = view.ripe,
				   .pending = 1 };
	request_pass(request, stage->stage.next, on_written, recall);
}
