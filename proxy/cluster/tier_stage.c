#include "proxy/cluster/tier_stage.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "nfs/version.h"
#include "proxy/cluster/tier_read.h"
#include "proxy/cluster/tier_replica.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

/*
 * A miss fetches whole chunks, which is too wasteful for a smaller READ in the middle of a large
 * file. Such a READ bypasses the tier.
 */
#define MIN_READ_SIZE 32768U

/* A READ that waits for the reply to an ACCESS call. */
struct tier_access_check {
	struct tier_stage *stage;
	struct request *request;
	struct cache_load *load; /* or NULL */
	int64_t sent_at;
};

/*
 * On some servers a WRITE can leave a file's size and times unchanged. The file then keeps its
 * keys, so the chunks that the WRITE covers must be deleted, and fills in progress must not
 * store the old data.
 */
struct tier_write {
	struct tier_stage *stage;
	struct request *request;
	fattr3 before; /* from the metadata cache; valid if `known` */
	bool known, settled;
	unsigned pending; /* the WRITE itself, and the deletions that it waits for */
};

static void handle_read(struct tier_stage *stage, struct request *request, struct cache_load *load,
			int64_t access_sent_at);

static void
on_access_reply(struct request *access, void *context)
{
	struct tier_access_check check = *(struct tier_access_check *)context;
	struct request *request = check.request;

	free(context);
	request->fetched_indirectly = true;
	if (check.load != NULL && !request_succeeded(access))
		cache_load_complete(check.load, cache_load_failure(access));
	else if (access->outcome != OUTCOME_REPLIED || request_propagate_jukebox(access, request))
		request_complete(request, access->outcome);
	else
		handle_read(check.stage, request, check.load, check.sent_at);
	request_free(access);
}

static void
check_access(struct tier_stage *stage, struct request *request, struct cache_load *load)
{
	struct tier_access_check *check = NEW(struct tier_access_check);

	*check = (struct tier_access_check){ stage, request, load, meta_now() };
	request_send_access(request, stage->stage.next, on_access_reply, check);
}

static bool
is_worth_lookup(const READ3args *args, const struct file_view *view)
{
	uint64_t size = view->known ? view->attributes.size : UINT64_MAX;

	return args->count > 0 && (args->offset == 0 || args->count >= MIN_READ_SIZE ||
				   size <= BLOCK_SIZE || args->offset >= size - args->count);
}

/*
 * Sends a READ to the tier or past it. If the metadata cache cannot confirm the file's version and
 * the caller's permission, this sends ACCESS and is called again with `access_sent_at` set.
 * `load` is as for tier_read_start().
 */
static void
handle_read(struct tier_stage *stage, struct request *request, struct cache_load *load,
	    int64_t access_sent_at)
{
	const READ3args *args = &request->call.args.read;
	bool eligible, allowed;
	int64_t now = meta_now();
	struct file_view view;

	request->kept_in_tier = false;
	metacache_view(stage->meta_export, &args->file, &request->call.caller, now, &view);
	/*
	 * PURPOSE_WRITTEN reads back what this host wrote. No program has asked for that data yet,
	 * so it must not take room in the tier.
	 */
	eligible = request->origin.purpose != PURPOSE_WRITTEN && view.cacheable && !view.mutating &&
		   (load != NULL || is_worth_lookup(args, &view));
	/*
	 * Read-ahead may use a slightly stale view, because the block cache checks again when a
	 * client asks for the data.
	 */
	allowed = file_view_allows_read(&view, access_sent_at != 0 ? access_sent_at : now) ||
		  (request->origin.purpose != PURPOSE_CLIENT && view.readable &&
		   file_view_is_recent(&view, now));
	if (eligible && !allowed && access_sent_at == 0)
		check_access(stage, request, load);
	else if (eligible && allowed && args->offset < view.attributes.size &&
		 view.attributes.size <= INT64_MAX)
		tier_read_start(stage, request, load, &view);
	else if (load != NULL)
		cache_load_complete(load, (struct load_result){ .status = LOAD_TOO_YOUNG });
	else
		request_submit(request, stage->stage.next, NULL, NULL);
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
on_delete_reply(void *context, const struct store_reply *reply)
{
	(void)reply;
	put_write(context);
}

/*
 * Deletes a value, and delays the reply to the WRITE until the store has answered.
 *
 * Rapid writes share one tick of the server's clock on any NAS, and those should not wait for the
 * store. They need not, because a version that has not settled is not stored, provided that this
 * host saw the version as early as the other hosts did.
 */
static void
delete_key(struct tier_write *write, const char *key)
{
	struct store_command command = { .op = STORE_DELETE, .key = key };
	bool wait_for_reply = write->settled || !write->known;

	if (store_send(write->stage->client, &command, wait_for_reply ? on_delete_reply : NULL,
		       write))
		write->pending += wait_for_reply;
}

/*
 * Deletes the chunks that the WRITE covers, and then the demand counters of their blocks, which
 * makes their replicas unreachable.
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

	(*tier_write_seq(write->stage->tier, &args->file))++;
	for (unsigned i = 0; i < count; i++)
		delete_key(write, chunks[i].key);
	for (unsigned i = 0; i < count && store_max_replicas(write->stage->client) > 1; i++) {
		char key[STORE_KEY_SIZE];

		tier_replica_demand_key(&chunks[i], key);
		if (i == 0 || chunks[i].offset % BLOCK_SIZE == 0)
			delete_key(write, key);
	}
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

/* Passes a WRITE down, and keeps the tier from serving the data that the WRITE replaces. */
static void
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

static void
submit(struct stage *base, struct request *request)
{
	struct tier_stage *stage = CONTAINER_OF(base, struct tier_stage, stage);

	if (request->call.proc->id == NFS3_READ)
		handle_read(stage, request, NULL, 0);
	else if (request->call.proc->id == NFS3_WRITE)
		handle_write(stage, request);
	else
		request_submit(request, base->next, NULL, NULL);
}

static void
start_load(struct stage *base, struct cache_load *load)
{
	assert(load->args.share_mode != SHARE_MODE_NONE); /* the block cache takes the others */
	handle_read(CONTAINER_OF(base, struct tier_stage, stage), &load->parent, load, 0);
}

static void
destroy(struct stage *base)
{
	struct tier_stage *stage = CONTAINER_OF(base, struct tier_stage, stage);

	tier_read_stop_all(stage);
	free(stage);
}

struct stage *
tier_stage_new(struct tier *tier, const struct export *export, struct meta_export *meta_export,
	       struct store_client *client, struct event_base *base, struct stage *next)
{
	struct tier_stage *stage = NEW(struct tier_stage);

	*stage = (struct tier_stage){
		.stage = { .submit = submit, .load = start_load, .destroy = destroy, .next = next },
		.tier = tier,
		.export = export,
		.meta_export = meta_export,
		.client = client,
		.base = base,
	};
	TAILQ_INIT(&stage->window.waiters);
	return &stage->stage;
}
