#include "proxy/writes/atime_stage.h"

#include <stdlib.h>
#include <time.h>

#include "proxy/core/meta_clock.h"
#include "proxy/fence/evidence.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"

/* An atime that differs from the object's ctime by more than this is corrected. */
#define MAX_ATIME_ERROR SECOND

struct atime_stage {
	struct stage stage;
	struct nas_clock *clock;
};

struct atime_ctx {
	struct atime_stage *stage;
	int64_t sent_at;
};

/* Until the NAS's time is known, this host's clock is the best estimate. */
nfstime3
atime_stage_make_mark(struct nas_clock *clock)
{
	int64_t time = nas_clock_now(clock, meta_now());
	struct timespec wall;

	if (time < SECOND) {
		clock_gettime(CLOCK_REALTIME_COARSE, &wall);
		time = wall.tv_sec * SECOND + wall.tv_nsec;
	}
	time += (int64_t)(random_u64() % MILLISECOND);
	return (nfstime3){ (uint32_t)(time / SECOND), (uint32_t)(time % SECOND) };
}

/* An atime is also wrong if it is earlier than the previous change of the parent directory. */
static bool
atime_is_wrong(const fattr3 *object, const pre_op_attr *parent)
{
	if (parent->attributes_follow &&
	    nfstime_compare(object->atime, parent->pre_op_attr_u.attributes.ctime) < 0)
		return true;
	return llabs(nfstime_nanoseconds(object->atime) - nfstime_nanoseconds(object->ctime)) >
	       MAX_ATIME_ERROR;
}

/* The object exists already, so the client is not told if this SETATTR fails. */
static void
on_atime_fixed(struct request *setattr, void *context)
{
	struct request *request = context;

	if (request_succeeded(setattr))
		*reply_parts(&request->reply, request->call.proc).child_attributes =
			setattr->reply.results.setattr.SETATTR3res_u.resok.obj_wcc.after;
	request_free(setattr);
	request_complete(request, request->outcome);
}

static void
send_atime_fix(struct stage *next, struct request *request, const nfs_fh3 *object)
{
	struct request *setattr = request_child(request, NFS3_SETATTR);

	setattr->call.args.setattr = (SETATTR3args){
		.object = *object,
		.new_attributes.atime.set_it = SET_TO_SERVER_TIME,
	};
	request_submit(setattr, next, on_atime_fixed, request);
}

static void
on_create_reply(struct request *request, void *context)
{
	struct atime_ctx ctx = *(struct atime_ctx *)context;
	struct reply_parts parts;
	const fattr3 *object;

	free(context);
	if (request_succeeded(request)) {
		parts = reply_parts(&request->reply, request->call.proc);
		object = reply_optional_attributes(parts.child_attributes);
		/* A call that is in doubt may have run long before this reply. */
		if (object != NULL && !request->mutation.in_doubt)
			nas_clock_note_change(ctx.stage->clock, object, ctx.sent_at, meta_now());
		if (parts.child != NULL &&
		    (object == NULL || atime_is_wrong(object, parts.before[0]))) {
			send_atime_fix(ctx.stage->stage.next, request, parts.child);
			return;
		}
	}
	request_complete(request, request->outcome);
}

static void
submit(struct stage *base, struct request *request)
{
	struct atime_ctx *ctx;

	if (evidence_markable_attributes(&request->call) == NULL) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	ctx = NEW(struct atime_ctx);
	*ctx = (struct atime_ctx){ CONTAINER_OF(base, struct atime_stage, stage), meta_now() };
	request_submit(request, base->next, on_create_reply, ctx);
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct atime_stage, stage));
}

struct stage *
atime_stage_new(struct nas_clock *clock, struct stage *next)
{
	struct atime_stage *stage = NEW(struct atime_stage);

	*stage = (struct atime_stage){ { .submit = submit, .destroy = destroy, .next = next },
				       clock };
	return &stage->stage;
}
