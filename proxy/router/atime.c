#include "proxy/router/atime.h"

#include <stdlib.h>
#include <time.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/base/random.h"
#include "proxy/meta/meta.h"
#include "proxy/router/evidence.h"

/* An atime that is further from its object's ctime is corrected. */
#define TOLERANCE SECOND

struct atime_stage {
	struct stage stage;
	struct nas_clock *clock;
};

struct creation {
	struct atime_stage *stage;
	int64_t sent_at;
};

/* Before the NAS has stamped anything, this host's clock is the guess that is most often right. */
nfstime3
atime_for_creation(struct nas_clock *clock)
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

static bool
is_off(const fattr3 *object, const pre_op_attr *parent)
{
	if (parent->attributes_follow &&
	    nfstime_compare(object->atime, parent->pre_op_attr_u.attributes.ctime) < 0)
		return true;
	return llabs(nfstime_nanoseconds(object->atime) - nfstime_nanoseconds(object->ctime)) >
	       TOLERANCE;
}

/* The object has been made, so a failure here changes nothing for the client. */
static void
on_corrected(struct request *setattr, void *context)
{
	struct request *request = context;

	if (request_succeeded(setattr))
		*reply_parts(&request->reply, request->call.proc).child_attributes =
			setattr->reply.results.setattr.SETATTR3res_u.resok.obj_wcc.after;
	request_free(setattr);
	request_complete(request, request->outcome);
}

static void
correct(struct stage *next, struct request *request, const nfs_fh3 *object)
{
	struct request *setattr = request_new(NFS3_SETATTR, &request->call.caller);

	setattr->call.args.setattr = (SETATTR3args){
		.object = *object,
		.new_attributes.atime.set_it = SET_TO_SERVER_TIME,
	};
	request_submit(setattr, next, on_corrected, request);
}

static void
on_created(struct request *request, void *context)
{
	struct creation creation = *(struct creation *)context;
	struct reply_parts parts;
	const fattr3 *object;

	free(context);
	if (request_succeeded(request)) {
		parts = reply_parts(&request->reply, request->call.proc);
		object = reply_optional_attributes(parts.child_attributes);
		/* A call in doubt may have been carried out long before. */
		if (object != NULL && !request->in_doubt)
			nas_clock_note_change(creation.stage->clock, object, creation.sent_at,
					      meta_now());
		if (parts.child != NULL && (object == NULL || is_off(object, parts.before[0]))) {
			correct(creation.stage->stage.next, request, parts.child);
			return;
		}
	}
	request_complete(request, request->outcome);
}

static void
submit(struct stage *base, struct request *request)
{
	struct creation *creation;

	if (evidence_markable(&request->call) == NULL) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	creation = NEW(struct creation);
	*creation = (struct creation){ CONTAINER_OF(base, struct atime_stage, stage), meta_now() };
	request_submit(request, base->next, on_created, creation);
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
