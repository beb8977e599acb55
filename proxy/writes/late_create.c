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

/*
 * With `is_internal` set, the request never gets JUKEBOX, and does not queue behind the held calls
 * that are waiting for this very cleanup.
 */
static struct request *
new_request(struct late_create_ctx *ctx, unsigned proc)
{
	struct mutation_record *creation = &ctx->cleanup.creation;
	struct credential caller = write_state_object_caller(&creation->object);
	struct request *request = request_new(proc, &caller);

	request->call.args.name =
		(diropargs3){ handle_view(&creation->object.handle), creation->name };
	request->is_internal = true;
	return request;
}

/* If the daemon is stopping, the fence is kept so that the next run repeats the cleanup. */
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

static void
on_exclusive_create_reply(struct request *create, void *ctx)
{
	if (request_succeeded(create))
		send_remove(ctx, create);
	else
		finish_cleanup(ctx, create);
}

/* Repeating the EXCLUSIVE CREATE succeeds only if the file was created with the same verifier. */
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
 * Returns whether `object` seems to be what `creation` created. This is for a copy whose reply
 * never arrived.
 *
 * The create stage's files have no atime mark, because every new file would then have an inexact
 * atime. So any file that the caller owns matches, and send_exclusive_create() checks further where
 * it can. Root's files match with any owner, as the NAS may squash root.
 */
static bool
matches_creation(const struct mutation_record *creation, const fattr3 *object)
{
	if (creation->atime_mark.seconds != 0)
		return nfstime_compare(object->atime, creation->atime_mark) == 0;
	return object->type == NF3REG &&
	       (object->uid == creation->object.uid || creation->object.uid == 0);
}

static bool
found_unused_late_object(const struct fence_cleanup *cleanup, struct request *lookup)
{
	struct reply_parts found = reply_parts(&lookup->reply, lookup->call.proc);
	const fattr3 *object = reply_optional_attributes(found.child_attributes);

	if (!request_succeeded(lookup) || object == NULL ||
	    handle_hash(found.child) == cleanup->creation.moved_handle_hash)
		return false;
	/* Another host may have written to the file. For a directory in use, RMDIR fails anyway. */
	if (object->type == NF3REG && object->size != 0)
		return false;
	return cleanup->new_handle_hash != 0 ? handle_hash(found.child) == cleanup->new_handle_hash
					     : matches_creation(&cleanup->creation, object);
}

static void
on_lookup_reply(struct request *lookup, void *context)
{
	struct late_create_ctx *ctx = context;

	if (!found_unused_late_object(&ctx->cleanup, lookup))
		finish_cleanup(ctx, lookup);
	else if (ctx->cleanup.new_handle_hash == 0 && ctx->cleanup.creation.is_exclusive)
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
