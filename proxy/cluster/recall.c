/*
 * A WRITE that leaves a file's size and times as they were makes no new version, and so no new
 * keys. The chunks that it covers must then leave the tier, and those on their way must not arrive.
 */
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/base/memory.h"
#include "proxy/cluster/quest.h"
#include "proxy/cluster/words.h"
#include "proxy/meta/meta.h"

struct recall {
	struct tier_stage *stage;
	struct request *request;
	fattr3 before;
	bool known, settled;
	unsigned pending;
};

static atomic_uint *
counter_of(const struct tier_stage *stage, const nfs_fh3 *file)
{
	uint64_t hash = XXH3_64bits(file->data.data_val, file->data.data_len);

	return &stage->tier->recalls[hash % TIER_RECALL_STRIPES];
}

unsigned
recall_count(const struct tier_stage *stage, const nfs_fh3 *file)
{
	return *counter_of(stage, file);
}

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
	bool waits = recall->settled || !recall->known;

	++*counter_of(recall->stage, &args->file);
	for (unsigned i = 0; i < count; i++)
		if (SEND_WORDS(recall->stage->client, waits ? on_removed : NULL, recall,
			       chunks[i].key, "DEL", chunks[i].key))
			recall->pending += waits;
}

/* The version that the file may have kept, or NULL. What this host knew may be out of date. */
static const fattr3 *
kept_version(struct recall *recall)
{
	struct request *request = recall->request;
	const fattr3 *after = NULL;
	const pre_op_attr *before;

	if (request->outcome == OUTCOME_STOPPED)
		return NULL;
	if (request->outcome == OUTCOME_REPLIED)
		after = reply_attributes(&request->reply, request->call.proc);
	if (after == NULL)
		return recall->known ? &recall->before : NULL;
	if (recall->known && version_equal(after, &recall->before))
		return after;
	before = reply_parts(&request->reply, request->call.proc).before[0];
	if (before != NULL && before->attributes_follow)
		return version_matches_pre_op(after, before) ? after : NULL;
	return recall->known ? NULL : after;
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
				   .known = view.known && view.cacheable,
				   .settled = view.settled,
				   .pending = 1 };
	request_submit(request, stage->stage.next, on_written, recall);
}
