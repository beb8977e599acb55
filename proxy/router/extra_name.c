#include "proxy/router/extra_name.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

struct name_removal {
	struct fence_cleanup cleanup;
	struct fences *fences;
	struct stage *stage;
};

/* With `in_doubt` it gets no JUKEBOX, and does not wait behind the calls that wait for it. */
static struct request *
new_call(struct name_removal *removal, unsigned proc)
{
	struct mutation_record *creation = &removal->cleanup.creation;
	struct credential caller = object_record_caller(&creation->object);
	struct request *request = request_new(proc, &caller);

	request->call.args.name =
		(diropargs3){ handle_view(&creation->object.handle), creation->name };
	request->in_doubt = true;
	return request;
}

/* If the daemon is stopping, the fence stays for the next run. */
static void
finish(struct name_removal *removal, struct request *last)
{
	if (last->outcome != OUTCOME_STOPPED)
		fences_end(removal->fences, removal->cleanup.fence);
	request_free(last);
	free(removal);
}

static void
on_removed(struct request *request, void *context)
{
	struct name_removal *removal = context;
	nfsstat3 status = reply_status(&request->reply);

	if (request->outcome == OUTCOME_REPLIED && status != NFS3_OK && status != NFS3ERR_NOENT)
		log_warning("cannot remove \"%s\": %s", ESCAPED(removal->cleanup.creation.name),
			    nfsstat3_to_str(status));
	finish(removal, request);
}

static void
remove_name(struct name_removal *removal, struct request *last)
{
	unsigned proc = removal->cleanup.creation.proc == NFS3_MKDIR ? NFS3_RMDIR : NFS3_REMOVE;

	log_info("removing \"%s\", which a node has made a second time after a stall",
		 ESCAPED(removal->cleanup.creation.name));
	request_free(last);
	request_submit(new_call(removal, proc), removal->stage, on_removed, removal);
}

static uint64_t
hash_of_child(struct request *request)
{
	const nfs_fh3 *child = request_succeeded(request)
				       ? reply_parts(&request->reply, request->call.proc).child
				       : NULL;

	return child != NULL ? handle_hash(child) : 0;
}

static void
on_verified(struct request *create, void *removal)
{
	if (request_succeeded(create))
		remove_name(removal, create);
	else
		finish(removal, create);
}

/* The same EXCLUSIVE CREATE succeeds only on a file that it has made itself. */
static void
verify_exclusive(struct name_removal *removal, struct request *lookup)
{
	struct request *create = new_call(removal, NFS3_CREATE);
	createhow3 *how = &create->call.args.create.how;

	request_free(lookup);
	how->mode = EXCLUSIVE;
	memcpy(how->createhow3_u.verf, removal->cleanup.creation.verifier, NFS3_CREATEVERFSIZE);
	request_submit(create, removal->stage, on_verified, removal);
}

/*
 * Without the copy's own reply, only the object can tell. The create stage sets no mark, as every
 * new file would then have a wrong atime. A file of the caller's is taken for the copy's, unless
 * that was EXCLUSIVE. Root's files may have been given to another user.
 */
static bool
looks_like_ours(const struct mutation_record *creation, const fattr3 *object)
{
	if (creation->mark.seconds != 0)
		return nfstime_compare(object->atime, creation->mark) == 0;
	return object->type == NF3REG &&
	       (object->uid == creation->object.uid || creation->object.uid == 0);
}

static void
on_found(struct request *lookup, void *context)
{
	struct name_removal *removal = context;
	const struct fence_cleanup *cleanup = &removal->cleanup;
	uint64_t found = hash_of_child(lookup);
	const fattr3 *object =
		found != 0
			? reply_optional_attributes(
				  &lookup->reply.results.lookup.LOOKUP3res_u.resok.obj_attributes)
			: NULL;
	/* Another host may have begun to use a file. RMDIR fails by itself in that case. */
	bool unused = object != NULL && found != cleanup->creation.moved &&
		      (object->type != NF3REG || object->size == 0);

	if (!unused || (cleanup->made != 0 ? found != cleanup->made
					   : !looks_like_ours(&cleanup->creation, object)))
		finish(removal, lookup);
	else if (cleanup->made == 0 && cleanup->creation.is_exclusive)
		verify_exclusive(removal, lookup);
	else
		remove_name(removal, lookup);
}

void
extra_names_remove(struct fences *fences, struct stage *stage, int64_t now)
{
	struct fence_cleanup cleanup;

	while (fences_take_cleanup(fences, &cleanup, now)) {
		struct name_removal *removal = NEW(struct name_removal);

		*removal = (struct name_removal){ cleanup, fences, stage };
		request_submit(new_call(removal, NFS3_LOOKUP), stage, on_found, removal);
	}
}
