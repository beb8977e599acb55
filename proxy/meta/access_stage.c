#include "proxy/meta/access_stage.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

struct access_stage {
	struct stage stage;
	const struct linkset *links;
	LIST_HEAD(, access_call) calls; /* those whose client still waits */
};

/*
 * An access_call tracks an ACCESS sent for a client. It has its own request and a copy of the
 * handle, because it may outlive the client's request.
 */
struct access_call {
	LIST_ENTRY(access_call) entry;
	struct request *client; /* NULL once it got the cached reply */
	struct handle object;
};

static struct request *
detach_client(struct access_call *call)
{
	struct request *client = call->client;

	LIST_REMOVE(call, entry);
	call->client = NULL;
	return client;
}

static void
on_reply(struct request *access, void *context)
{
	struct access_call *call = context;

	if (call->client != NULL) {
		struct request *client = detach_client(call);

		reply_move(&client->reply, &access->reply);
		client->jukebox_delay = access->jukebox_delay;
		client->trace.source = access->trace.source;
		client->trace.link = access->trace.link;
		request_complete(client, access->outcome);
	}
	request_free(access);
	free(call);
}

static void
submit(struct stage *base, struct request *client)
{
	struct access_stage *stage = CONTAINER_OF(base, struct access_stage, stage);
	struct request *access = request_child(client, NFS3_ACCESS);
	struct access_call *call = NEW(struct access_call);

	call->client = client;
	handle_set(&call->object, &client->call.args.handle);
	LIST_INSERT_HEAD(&stage->calls, call, entry);
	access->call.args.access =
		(ACCESS3args){ handle_view(&call->object), client->call.args.access.access };
	access->bypass_cache = true;
	request_submit(access, base->next, on_reply, call);
}

/* While no link is up, completes the waiting clients with their cached replies. */
static void
tick(struct stage *base, int64_t now)
{
	struct access_stage *stage = CONTAINER_OF(base, struct access_stage, stage);

	(void)now;
	while (stage->links->up_since == 0 && !LIST_EMPTY(&stage->calls)) {
		struct request *client = detach_client(LIST_FIRST(&stage->calls));

		client->trace.source = SOURCE_METADATA;
		request_complete(client, OUTCOME_REPLIED);
	}
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct access_stage, stage));
}

struct stage *
access_stage_new(const struct linkset *links, struct stage *cache)
{
	struct access_stage *stage = NEW(struct access_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = cache };
	stage->links = links;
	return &stage->stage;
}
