#include "proxy/meta/refusals.h"

#include <stdlib.h>

#include "proxy/base/memory.h"

struct refusals {
	struct stage stage;
	const struct linkset *links;
	LIST_HEAD(, question) questions; /* that have a client */
};

struct question {
	LIST_ENTRY(question) entry;
	struct request *client; /* NULL once it has had the cached answer */
	struct handle object;
};

static struct request *
take_client(struct question *question)
{
	struct request *client = question->client;

	LIST_REMOVE(question, entry);
	question->client = NULL;
	return client;
}

static void
on_reply(struct request *access, void *context)
{
	struct question *question = context;

	if (question->client != NULL) {
		struct request *client = take_client(question);

		reply_move(&client->reply, &access->reply);
		client->jukebox_delay = access->jukebox_delay;
		client->trace.source = access->trace.source;
		client->trace.link = access->trace.link;
		request_complete(client, access->outcome);
	}
	request_free(access);
	free(question);
}

static void
submit(struct stage *base, struct request *client)
{
	struct refusals *refusals = CONTAINER_OF(base, struct refusals, stage);
	struct request *access = request_new(NFS3_ACCESS, &client->call.caller);
	struct question *question = NEW(struct question);

	question->client = client;
	handle_set(&question->object, &client->call.args.handle);
	LIST_INSERT_HEAD(&refusals->questions, question, entry);
	access->call.args.access =
		(ACCESS3args){ handle_view(&question->object), client->call.args.access.access };
	access->bypass_cache = true;
	request_inherit_limits(access, client);
	request_submit(access, base->next, on_reply, question);
}

static void
tick(struct stage *base, int64_t now)
{
	struct refusals *refusals = CONTAINER_OF(base, struct refusals, stage);

	(void)now;
	while (refusals->links->up_since == 0 && !LIST_EMPTY(&refusals->questions)) {
		struct request *client = take_client(LIST_FIRST(&refusals->questions));

		client->trace.source = SOURCE_METADATA;
		request_complete(client, OUTCOME_REPLIED);
	}
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct refusals, stage));
}

struct stage *
refusals_stage_new(const struct linkset *links, struct stage *cache)
{
	struct refusals *refusals = NEW(struct refusals);

	refusals->stage = (struct stage){ submit, tick, destroy, cache };
	refusals->links = links;
	return &refusals->stage;
}
