#include "proxy/writes/late_create.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

struct late_create_ctx {
	struct fence_cleanup cleanup;
	const struct export *export;
	struct stage *stage;
};

/* With `in_doubt` it gets no JUKEBOX, and does not wait behind the calls that wait for it. */
static struct request *
new_request(struct late_create_ctx *ctx, unsigned proc)
{
	struct mutation_record *creation = &ctx->cleanup.creation;
	struct credential caller = write_state_object_caller(&creation->object);
	struct request *request = request_new(proc, &caller);

	request->call.args.name =
		(diropargs3){ handle_view(&creation->object.handle), creation->name };
	request->in_doubt = true;
	return request;
}

/* If the daemon is stopping, the fence stays for the next run. */
static void
finish_cleanup(struct late_create_ctx *ctx, struct request *previous)
{
	if (previous->outcome != OUTCOME_STOPPED)
		fences_finish_cleanup(ctx->export->fences, ctx->cleanup.fence);
	request_free(previous);
	free(ctx);
}

static void
on_remove_reply(struct request *request, void *context)
{
	struct late_create_ctx *ctx = context;
	const struct mutation_record *creation = &ctx->cleanup.creation;
	nfsstat3 status = reply_status(&request->reply);
	char server[ADDRESS_TEXT_SIZE];

	if (request->outcome == OUTCOME_REPLIED && status != NFS3_OK && status != NFS3ERR_NOENT)
		log_warning("%s: cannot remove \"%s\", which %s created a second time: %s",
			    ESCAPED(ctx->export->config->name), ESCAPED(creation->name),
			    address_format(&creation->connection.server, server),
			    nfsstat3_to_str(status));
	finish_cleanup(ctx, request);
}

static void
send_remove(struct late_create_ctx *ctx, struct request *previous)
{
	const struct mutation_record *creation = &ctx->cleanup.creation;
	unsigned proc = creation->proc == NFS3_MKDIR ? NFS3_RMDIR : NFS3_REMOVE;
	char server[ADDRESS_TEXT_SIZE];

	log_info("%s: removing \"%s\", which %s created a second time after a stall",
		 ESCAPED(ctx->export->config->name), ESCAPED(creation->name),
		 address_format(&creation->connection.server, server));
	request_free(previous);
	request_submit(new_request(ctx, proc), ctx->stage, on_remove_reply, ctx);
}

static uint64_t
child_handle_hash(struct request *request)
{
	const nfs_fh3 *child = request_succeeded(request)
				       ? reply_parts(&request->reply, request->call.proc).child
				       : NULL;

	return child != NULL ? handle_hash(child) : 0;
}

static void
on_exclusive_create_reply(struct request *create, void *ctx)
{
	if (request_succeeded(create))
		send_remove(ctx, create);
	else
		finish_cleanup(ctx, create);
}

/* The same EXCLUSIVE CREATE succeeds only on a file that it has made itself. */
static void
send_exclusive_create(struct late_create_ctx *ctx, struct request *lookup)
{
	struct request *create = new_request(ctx, NFS3_CREATE);
	createhow3 *how = &create->call.args.create.how;

	request_free(lookup);
	how->mode = EXCLUSIVE;
	memcpy(how->createhow3_u.verf, ctx->cleanup.creation.verifier, NFS3_CREATEVERFSIZE);
	request_submit(create, ctx->stage, on_exclusive_create_reply, ctx);
}

/*
 * Without the copy's own reply, only the object can tell. The create stage sets no mark, as every
 * new file would then have a wrong atime. A file of the caller's is taken for the copy's, unless
 * that was EXCLUSIVE. Root's files may have been given to another user.
 */
static bool
matches_creation(const struct mutation_record *creation, const fattr3 *object)
{
	if (creation->atime_mark.seconds != 0)
		return nfstime_compare(object->atime, creation->atime_mark) == 0;
	return object->type == NF3REG &&
	       (object->uid == creation->object.uid || creation->object.uid == 0);
}

static void
on_lookup_reply(struct request *lookup, void *context)
{
	struct late_create_ctx *ctx = context;
	const struct fence_cleanup *cleanup = &ctx->cleanup;
	uint64_t found = child_handle_hash(lookup);
	const fattr3 *object =
		found != 0
			? reply_optional_attributes(
				  &lookup->reply.results.lookup.LOOKUP3res_u.resok.obj_attributes)
			: NULL;
	/* Another host may have begun to use a file. RMDIR fails by itself in that case. */
	bool unused = object != NULL && found != cleanup->creation.moved_handle_hash &&
		      (object->type != NF3REG || object->size == 0);

	if (!unused ||
	    (cleanup->new_handle_hash != 0 ? found != cleanup->new_handle_hash
					   : !matches_creation(&cleanup->creation, object)))
		finish_cleanup(ctx, lookup);
	else if (cleanup->new_handle_hash == 0 && cleanup->creation.is_exclusive)
		send_exclusive_create(ctx, lookup);
	else
		send_remove(ctx, lookup);
}

void
late_create_clean_up(const struct export *export, struct stage *stage, int64_t now)
{
	struct fence_cleanup cleanup;

	while (fences_take_cleanup(export->fences, &cleanup, now)) {
		struct late_create_ctx *ctx = NEW(struct late_create_ctx);

		*ctx = (struct late_create_ctx){ cleanup, export, stage };
		request_submit(new_request(ctx, NFS3_LOOKUP), stage, on_lookup_reply, ctx);
	}
}
