#include "proxy/router/extra_name.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

struct extra_name {
	uint64_t mutation_id;
	unsigned removal; /* the procedure */
	struct credential caller;
	struct handle directory;
	char text[NAME_MAX + 1];
};

struct name_removal {
	struct extra_name name;
	struct handle made;
	struct stage *stage;
	struct fences *fences;
	struct fence *fence;
};

struct extra_name *
extra_name_new(const struct call *creation, uint64_t mutation_id)
{
	struct extra_name *name = NEW(struct extra_name);

	name->mutation_id = mutation_id;
	name->removal = creation->proc->id == NFS3_MKDIR ? NFS3_RMDIR : NFS3_REMOVE;
	name->caller = creation->caller;
	handle_set(&name->directory, &creation->args.name.dir);
	snprintf(name->text, sizeof(name->text), "%s", creation->args.name.name);
	return name;
}

void
extra_name_free(struct extra_name *name)
{
	free(name);
}

static void
send_call(struct name_removal *removal, unsigned proc, request_callback *callback)
{
	struct request *request = request_new(proc, &removal->name.caller);

	request->call.args.name =
		(diropargs3){ handle_view(&removal->name.directory), removal->name.text };
	request->mutation_id = removal->name.mutation_id;
	request_pass(request, removal->stage, callback, removal);
}

static void
finish(struct name_removal *removal, struct request *request)
{
	if (request->outcome == OUTCOME_STOPPED ||
	    (!request_succeeded(request) && reply_status(&request->reply) != NFS3ERR_NOENT))
		log_warning(
			"a node has made \"%s\" a second time after a stall, and it could not be "
			"removed again",
			ESCAPED(removal->name.text));
	request_free(request);
	fences_end(removal->fences, removal->fence);
	free(removal);
}

static void
on_removed(struct request *request, void *removal)
{
	finish(removal, request);
}

/* Another host may have begun to use the file. RMDIR fails by itself in that case. */
static bool
is_unused(const struct name_removal *removal, struct request *lookup)
{
	struct reply_parts parts = reply_parts(&lookup->reply, lookup->call.proc);
	const fattr3 *attributes = attributes_if_any(parts.child_attributes);

	return handle_is(&removal->made, parts.child) &&
	       (attributes == NULL || attributes->type != NF3REG || attributes->size == 0);
}

static void
on_found(struct request *lookup, void *context)
{
	struct name_removal *removal = context;

	if (request_succeeded(lookup) && is_unused(removal, lookup)) {
		request_free(lookup);
		send_call(removal, removal->name.removal, on_removed);
	} else {
		finish(removal, lookup);
	}
}

void
extra_name_remove(const struct extra_name *name, const nfs_fh3 *made, struct stage *stage,
		  struct fences *fences, struct fence *fence)
{
	struct name_removal *removal = NEW(struct name_removal);

	*removal = (struct name_removal){
		.name = *name, .stage = stage, .fences = fences, .fence = fence
	};
	handle_set(&removal->made, made);
	send_call(removal, NFS3_LOOKUP, on_found);
}
