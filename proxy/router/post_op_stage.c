#include "proxy/router/post_op_stage.h"

#include <stdlib.h>
#include <xxhash.h>

#include "nfs/version.h"
#include "proxy/core/meta_clock.h"
#include "proxy/lib/memory.h"
#include "proxy/router/history.h"

#define SEEN_VERSIONS 1024

/* A node has shown a version of an object since `at`. `key` is a hash of those three. */
struct seen_version {
	uint64_t key;
	int64_t at;
};

struct post_op_stage {
	struct stage stage;
	struct link_selector *selector;
	struct seen_version *seen_versions; /* allocated once a reply has lacked attributes */
};

struct post_op_ctx {
	struct post_op_stage *stage;
	struct request *request;
	int64_t sent_at;         /* on the clock of meta_now() */
	uint32_t preferred_node; /* the request's own */
	bool resent;
};

static void send_call(struct post_op_ctx *ctx);

static void
complete_request(struct post_op_ctx *ctx, enum request_outcome outcome)
{
	struct request *request = ctx->request;

	request->route.preferred_node = ctx->preferred_node;
	free(ctx);
	request_complete(request, outcome);
}

static void
send_getattr(struct post_op_ctx *ctx, const nfs_fh3 *handle, request_callback *callback)
{
	struct request *getattr = request_child(ctx->request, NFS3_GETATTR);

	getattr->call.args.handle = *handle;
	getattr->route.preferred_node = ctx->request->reply_node;
	request_submit(getattr, ctx->stage->stage.next, callback, ctx);
}

/* Returns NULL if the GETATTR has failed, or another node has answered it. */
static const fattr3 *
attributes_from_same_node(const struct post_op_ctx *ctx, struct request *getattr)
{
	return request_succeeded(getattr) && getattr->reply_node == ctx->request->reply_node
		       ? reply_attributes(&getattr->reply, getattr->call.proc)
		       : NULL;
}

static void
on_child_attributes(struct request *getattr, void *context)
{
	struct post_op_ctx *ctx = context;
	const fattr3 *attributes = attributes_from_same_node(ctx, getattr);
	enum request_outcome outcome = getattr->outcome;

	if (attributes != NULL)
		ctx->request->reply.results.lookup.LOOKUP3res_u.resok.obj_attributes =
			(post_op_attr){ TRUE, { *attributes } };
	request_free(getattr);
	complete_request(ctx, outcome);
}

static void
add_child_attributes(struct post_op_ctx *ctx)
{
	struct request *request = ctx->request;
	const LOOKUP3resok *ok = &request->reply.results.lookup.LOOKUP3res_u.resok;

	if (request->call.proc->id == NFS3_LOOKUP && request_succeeded(request) &&
	    !ok->obj_attributes.attributes_follow)
		send_getattr(ctx, &ok->object, on_child_attributes);
	else
		complete_request(ctx, OUTCOME_REPLIED);
}

/* Records that the request's node shows `version`, and returns when it first did. */
static int64_t
first_seen_at(const struct post_op_ctx *ctx, uint64_t version, int64_t now)
{
	struct post_op_stage *stage = ctx->stage;
	uint64_t words[] = { handle_hash(&ctx->request->call.args.handle), version,
			     ctx->request->reply_node };
	uint64_t key = XXH3_64bits(words, sizeof(words));
	struct seen_version *seen;

	if (stage->seen_versions == NULL)
		stage->seen_versions = must(calloc(SEEN_VERSIONS, sizeof(*stage->seen_versions)));
	seen = &stage->seen_versions[key % SEEN_VERSIONS];
	if (seen->key != key)
		*seen = (struct seen_version){ key, now };
	return seen->at;
}

/*
 * The metadata cache may have had its version from another node. That version counts for this node
 * too, once no node can still have an older version in its cache.
 */
static bool
node_had_version(const struct post_op_ctx *ctx, const fattr3 *attributes)
{
	const struct request_object *object = &ctx->request->object;
	const struct link_selector *selector = ctx->stage->selector;
	uint64_t version = version_hash(attributes);
	int64_t now = meta_now();

	if (first_seen_at(ctx, version, now) <= ctx->sent_at)
		return true;
	if (!object->known || object->version != version)
		return false;
	return !node_select_is_multi_node(selector->node_selector) ||
	       nas_clock_age(selector->export->clock, attributes, now) >=
		       NODE_CACHE_TTL + (now - ctx->sent_at);
}

static void
on_attributes(struct request *getattr, void *context)
{
	struct post_op_ctx *ctx = context;
	struct request *request = ctx->request;
	const fattr3 *attributes = attributes_from_same_node(ctx, getattr);
	bool stopped = getattr->outcome == OUTCOME_STOPPED, resend = false;

	if (attributes != NULL && node_had_version(ctx, attributes))
		*reply_parts(&request->reply, request->call.proc).after[0] =
			(post_op_attr){ TRUE, { *attributes } };
	else
		resend = attributes != NULL && !ctx->resent;
	request_free(getattr);
	if (stopped) {
		complete_request(ctx, OUTCOME_STOPPED);
	} else if (resend) {
		ctx->resent = true;
		request->route.preferred_node = request->reply_node;
		request_reset(request);
		send_call(ctx);
	} else {
		add_child_attributes(ctx);
	}
}

/* The caches also keep a LOOKUP's NFS3ERR_NOENT. */
static bool
has_result(const struct request *request)
{
	return request_succeeded(request) || (request->call.proc->id == NFS3_LOOKUP &&
					      reply_status(&request->reply) == NFS3ERR_NOENT);
}

static void
on_reply(struct request *request, void *context)
{
	struct post_op_ctx *ctx = context;

	if (request->outcome != OUTCOME_REPLIED)
		complete_request(ctx, request->outcome);
	else if (request->object.wants_attributes && has_result(request) &&
		 reply_attributes(&request->reply, request->call.proc) == NULL)
		send_getattr(ctx, &request->call.args.handle, on_attributes);
	else
		add_child_attributes(ctx);
}

static void
send_call(struct post_op_ctx *ctx)
{
	ctx->sent_at = meta_now();
	request_submit(ctx->request, ctx->stage->stage.next, on_reply, ctx);
}

static void
submit(struct stage *base, struct request *request)
{
	struct post_op_ctx *ctx;

	if (!request->object.wants_attributes && request->call.proc->id != NFS3_LOOKUP) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	assert(!proc_mutates(request->call.proc));
	ctx = must(malloc(sizeof(*ctx)));
	*ctx = (struct post_op_ctx){ .stage = CONTAINER_OF(base, struct post_op_stage, stage),
				     .request = request,
				     .preferred_node = request->route.preferred_node };
	send_call(ctx);
}

static void
destroy(struct stage *base)
{
	struct post_op_stage *stage = CONTAINER_OF(base, struct post_op_stage, stage);

	free(stage->seen_versions);
	free(stage);
}

struct stage *
post_op_stage_new(struct link_selector *selector, struct stage *next)
{
	struct post_op_stage *stage = NEW(struct post_op_stage);

	stage->stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	stage->selector = selector;
	return &stage->stage;
}
