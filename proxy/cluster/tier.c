#include "proxy/cluster/tier.h"

#include <stdlib.h>

#include "proxy/cluster/tier_read.h"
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
	int64_t sent_at;
};

struct tier_file
tier_describe_file(const struct tier_stage *stage, nfs_fh3 file, const fattr3 *attributes)
{
	return (struct tier_file){ &stage->tier->cluster->secret,
				   stage->export->config->cluster_name, file, attributes };
}

static void handle_read(struct tier_stage *stage, struct request *request, int64_t access_sent_at);

static void
on_access_reply(struct request *access, void *context)
{
	struct tier_access_check check = *(struct tier_access_check *)context;
	struct request *request = check.request;

	free(context);
	request->fetched_indirectly = true;
	if (access->outcome != OUTCOME_REPLIED || request_propagate_jukebox(access, request))
		request_complete(request, access->outcome);
	else if (request->share_mode != SHARE_MODE_NONE && !request_succeeded(access))
		request_complete_with_status(request, reply_status(&access->reply));
	else
		handle_read(check.stage, request, check.sent_at);
	request_free(access);
}

static void
check_access(struct tier_stage *stage, struct request *request)
{
	struct tier_access_check *check = NEW(struct tier_access_check);

	*check = (struct tier_access_check){ stage, request, meta_now() };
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
 */
static void
handle_read(struct tier_stage *stage, struct request *request, int64_t access_sent_at)
{
	const READ3args *args = &request->call.args.read;
	bool warm_up = request->share_mode != SHARE_MODE_NONE, eligible, allowed;
	int64_t now = meta_now();
	struct file_view view;

	metacache_view(stage->meta_export, &args->file, &request->call.caller, now, &view);
	eligible = view.cacheable && !view.mutating && (warm_up || is_worth_lookup(args, &view));
	/*
	 * Read-ahead may use a slightly stale view, because the block cache checks again when a
	 * client asks for the data.
	 */
	allowed = file_view_allows_read(&view, access_sent_at != 0 ? access_sent_at : now) ||
		  (request->purpose != PURPOSE_CLIENT && view.readable &&
		   file_view_is_recent(&view, now));
	if (eligible && !allowed && access_sent_at == 0)
		check_access(stage, request);
	else if (eligible && allowed && args->offset < view.attributes.size &&
		 view.attributes.size <= INT64_MAX)
		tier_read_start(stage, request, &view);
	else if (warm_up)
		request_complete_with_status(request, NFS3ERR_JUKEBOX);
	else
		request_submit(request, stage->stage.next, NULL, NULL);
}

static void
submit(struct stage *base, struct request *request)
{
	struct tier_stage *stage = CONTAINER_OF(base, struct tier_stage, stage);

	if (request->call.proc->id == NFS3_READ)
		handle_read(stage, request, 0);
	else if (request->call.proc->id == NFS3_WRITE)
		handle_write(stage, request);
	else
		request_submit(request, base->next, NULL, NULL);
}

static void
destroy(struct stage *base)
{
	struct tier_stage *stage = CONTAINER_OF(base, struct tier_stage, stage);

	for (struct tier_read *read = LIST_FIRST(&stage->reads), *next; read != NULL; read = next) {
		next = LIST_NEXT(read, entry);
		tier_read_stop(read);
	}
	assert(stage->evictor.samples == 0);
	free(stage);
}

struct stage *
tier_stage_new(struct tier *tier, const struct export *export, struct meta_export *meta_export,
	       struct redis_client *client, struct event_base *base, struct stage *next)
{
	struct tier_stage *stage = NEW(struct tier_stage);

	*stage = (struct tier_stage){ .stage = { submit, NULL, destroy, next },
				      .tier = tier,
				      .export = export,
				      .meta_export = meta_export,
				      .client = client,
				      .base = base,
				      .evictor.client = client };
	tier_window_init(&stage->window);
	return &stage->stage;
}

json_t *
tier_report(void *context)
{
	const struct tier *tier = context;

	/* clang-format off */
	return must(json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
			      "hits", (json_int_t)tier->hits,
			      "misses", (json_int_t)tier->misses,
			      "hit_bytes", (json_int_t)tier->hit_bytes,
			      "stored_bytes", (json_int_t)tier->stored_bytes,
			      "not_admitted", (json_int_t)tier->not_admitted,
			      "waits", (json_int_t)tier->waits,
			      "rejected", (json_int_t)tier->rejected));
	/* clang-format on */
}
