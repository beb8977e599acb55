/*
 * On some servers a WRITE can leave a file's size and times unchanged. The file then keeps its
 * Redis keys, so the chunks that the WRITE covers must be deleted, and fills in progress must not
 * store the old data.
 */
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/cluster/tier_read.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

struct tier_write {
	struct tier_stage *stage;
	struct request *request;
	fattr3 before;
	bool known, settled;
	unsigned pending;
};

static atomic_uint *
write_seq_of(const struct tier_stage *stage, const nfs_fh3 *file)
{
	uint64_t hash = XXH3_64bits(file->data.data_val, file->data.data_len);

	return &stage->tier->write_seqs[hash % TIER_WRITE_SEQ_COUNT];
}

unsigned
tier_write_seq(const struct tier_stage *stage, const nfs_fh3 *file)
{
	return *write_seq_of(stage, file);
}

/* Drops one pending operation of `write`, and completes the WRITE after the last one. */
static void
put_write(struct tier_write *write)
{
	struct request *request = write->request;

	if (--write->pending > 0)
		return;
	free(write);
	request_complete(request, request->outcome);
}

static void
on_delete_reply(void *context, const redisReply *reply)
{
	(void)reply;
	put_write(context);
}

/*
 * Deletes the chunks that the WRITE covers, and delays its reply until Redis has answered.
 *
 * Rapid writes share one tick of the server's clock on any NAS, and those should not wait for
 * Redis. They need not, because a version that has not settled is not stored, provided that this
 * host saw the version as early as the other hosts did.
 */
static void
delete_chunks(struct tier_write *write, const fattr3 *attributes)
{
	const WRITE3args *args = &write->request->call.args.write;
	struct tier_file file = tier_describe_file(write->stage, args->file, attributes);
	struct tier_chunk chunks[MAX_CHUNKS_PER_READ];
	uint32_t size =
		(uint32_t)MIN(MIN(args->count, BLOCK_SIZE), attributes->size - args->offset);
	unsigned count = tier_chunk_split(&file, args->offset, size, chunks);
	bool wait_for_reply = write->settled || !write->known;

	++*write_seq_of(write->stage, &args->file);
	for (unsigned i = 0; i < count; i++)
		if (REDIS_SEND(write->stage->client, wait_for_reply ? on_delete_reply : NULL, write,
			       chunks[i].key, "DEL", chunks[i].key))
			write->pending += wait_for_reply;
}

/*
 * Returns the version that the file may still have after the WRITE, or NULL if the version has
 * changed. The cached attributes in write->before may be stale, so the reply's pre-operation
 * attributes are checked too.
 */
static const fattr3 *
unchanged_version(struct tier_write *write)
{
	struct request *request = write->request;
	const fattr3 *after = NULL;
	const pre_op_attr *before;

	if (request->outcome == OUTCOME_STOPPED)
		return NULL;
	if (request->outcome == OUTCOME_REPLIED)
		after = reply_attributes(&request->reply, request->call.proc);
	if (after == NULL)
		return write->known ? &write->before : NULL;
	if (write->known && version_equal(after, &write->before))
		return after;
	before = reply_parts(&request->reply, request->call.proc).before[0];
	if (before != NULL && before->attributes_follow)
		return version_matches_pre_op(after, before) ? after : NULL;
	return write->known ? NULL : after;
}

static void
on_write_reply(struct request *request, void *context)
{
	struct tier_write *write = context;
	const fattr3 *unchanged = unchanged_version(write);

	if (unchanged != NULL && unchanged->size <= INT64_MAX &&
	    request->call.args.write.offset < unchanged->size)
		delete_chunks(write, unchanged);
	put_write(write);
}

void
handle_write(struct tier_stage *stage, struct request *request)
{
	struct tier_write *write = NEW(struct tier_write);
	struct file_view view = { 0 };

	metacache_view(stage->meta_export, &request->call.args.write.file, NULL, meta_now(), &view);
	*write = (struct tier_write){ .stage = stage,
				      .request = request,
				      .before = view.attributes,
				      .known = view.known && view.cacheable,
				      .settled = view.settled,
				      .pending = 1 };
	request_submit(request, stage->stage.next, on_write_reply, write);
}
