#include "proxy/router/fence_checker.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/link/channel.h"

/* A round that took longer may have spanned a stall, so it counts only for a moment. */
#define MAX_PROMPT_ROUND (400 * MILLISECOND)
#define SLOW_ROUND_CREDIT (100 * MILLISECOND)

/* After this long, the node is taken to have dropped the question. */
#define MAX_ANSWER_TIME MINUTE

/* Between tries to connect. */
#define FIRST_BACK_OFF (100 * MILLISECOND)
#define MAX_BACK_OFF (5 * SECOND)

#define LISTING_BYTES 1024

/* The check of one closed connection. A round asks about each of its objects in turn. */
struct fence_check {
	LIST_ENTRY(fence_check) entry;
	struct fence_group group;
	struct nas_conn *channel; /* or NULL */
	_Atomic int64_t heard_at;
	int64_t next_try, back_off;

	struct call call;
	struct rpc_task exchange;
	size_t object;
	int64_t asked_at;       /* 0 between rounds */
	int64_t round_ended_at; /* 0 before the first round on this connection has */
	int64_t credit;         /* the time for which the node has been seen at work */
};

struct fence_checker {
	struct event_base *base;
	const struct export *export;
	struct fences *fences;
	LIST_HEAD(, fence_check) checks;
};

struct fence_checker *
fence_checker_new(struct event_base *base, const struct export *export)
{
	struct fence_checker *checker = NEW(struct fence_checker);

	*checker =
		(struct fence_checker){ .base = base, .export = export, .fences = export->fences };
	return checker;
}

static void
disconnect(struct fence_check *check)
{
	struct nas_conn *channel = check->channel;

	check->channel = NULL;
	if (channel != NULL)
		nas_conn_close(channel);
}

static void
end_check(struct fence_check *check)
{
	disconnect(check);
	LIST_REMOVE(check, entry);
	free(check->group.objects);
	free(check);
}

void
fence_checker_free(struct fence_checker *checker)
{
	for (struct fence_check *check = LIST_FIRST(&checker->checks), *next; check != NULL;
	     check = next) {
		next = LIST_NEXT(check, entry);
		end_check(check);
	}
	free(checker);
}

static void on_answer(struct rpc_task *exchange, enum request_outcome request_outcome,
		      struct reply *reply);

/* Neither call changes anything, and both need the object's own disks and locks. */
static void
ask(struct fence_check *check, size_t index, int64_t now)
{
	const struct fenced_object *object = &check->group.objects[index];
	nfs_fh3 handle = handle_view(&object->record.handle);

	check->call = (struct call){ .caller = object_record_caller(&object->record) };
	if (object->is_directory) {
		check->call.proc = &procs[NFS3_READDIR];
		check->call.args.readdir = (READDIR3args){ .dir = handle, .count = LISTING_BYTES };
	} else {
		check->call.proc = &procs[NFS3_COMMIT];
		check->call.args.commit = (COMMIT3args){ .file = handle };
	}
	check->exchange = (struct rpc_task){ .call = &check->call,
					     .xid = rpc_task_new_xid(),
					     .done = on_answer };
	check->object = index;
	check->asked_at = now;
	nas_conn_send(check->channel, &check->exchange);
}

/* An error will do, unless it says that the node is not at work. */
static bool
is_real_answer(const struct reply *reply)
{
	return (reply->rpc.result == RPC_RESULT_SUCCESS &&
		reply->results.status != NFS3ERR_JUKEBOX) ||
	       reply->rpc.result == RPC_RESULT_AUTH_ERROR;
}

static void
on_answer(struct rpc_task *exchange, enum request_outcome request_outcome, struct reply *reply)
{
	struct fence_check *check = CONTAINER_OF(exchange, struct fence_check, exchange);
	bool works = request_outcome == OUTCOME_REPLIED && is_real_answer(reply);
	int64_t now = clock_now();

	if (reply != NULL)
		reply_clear(reply);
	check->asked_at = 0;
	if (!works) {
		check->round_ended_at = 0;
	} else if (check->object + 1 < check->group.object_count) {
		ask(check, check->object + 1, now);
	} else {
		int64_t took = now - check->round_ended_at;

		if (check->round_ended_at != 0)
			check->credit += took <= MAX_PROMPT_ROUND ? took : SLOW_ROUND_CREDIT;
		check->round_ended_at = now;
	}
}

static void
on_broken(void *context, struct nas_conn *channel, const char *reason)
{
	struct fence_check *check = context;

	(void)channel, (void)reason;
	check->channel = NULL;
}

/* Returns a link that answers and leads to the same node as `link`, or NULL. */
static struct link *
find_way_to_node(const struct linkset *links, struct link *link)
{
	if (link->unresponsive_since == 0)
		return link;
	for (unsigned i = 0; i < links->count; i++)
		if (links->links[i]->node == link->node && links->links[i]->unresponsive_since == 0)
			return links->links[i];
	return NULL;
}

/*
 * Chooses where to connect, and returns false if nothing is worth trying. The old addresses and
 * port are needed only while packets of the old connection may live. A server that has left the
 * conf file has no link, and is tried blindly.
 */
static bool
choose_endpoints(const struct fence_checker *checker, const struct fence_group *group,
		 struct endpoints *endpoints, struct tls_peer *tls, int64_t now)
{
	const struct linkset *links = &checker->export->links;
	struct link *link = linkset_find(links, &group->connection);
	bool packets_may_live = now < group->packets_expire_at;

	*endpoints = group->connection;
	if (link == NULL) {
		*tls = (struct tls_peer){ .context = links->tls };
		address_format(&endpoints->server, tls->name);
		if (!packets_may_live)
			endpoints->local = (union address){ 0 };
		return true;
	}
	if (!packets_may_live)
		link = find_way_to_node(links, link);
	if (link == NULL || link->unresponsive_since != 0)
		return false;
	*tls = link_tls(link);
	*endpoints = link_endpoints(link);
	if (packets_may_live)
		endpoints->local = group->connection.local;
	return true;
}

static void
connect_to_node(struct fence_checker *checker, struct fence_check *check, int64_t now)
{
	struct nas_conn_owner owner = { on_broken, check, &check->heard_at };
	struct endpoints endpoints;
	struct tls_peer tls;
	struct errmsg failure;

	if (now < check->next_try ||
	    !choose_endpoints(checker, &check->group, &endpoints, &tls, now))
		return;
	check->back_off = MIN(MAX(2 * check->back_off, FIRST_BACK_OFF), MAX_BACK_OFF);
	check->next_try = now + check->back_off;
	check->round_ended_at = 0;
	check->channel = nas_conn_open(checker->base, &endpoints, owner, &failure);
	if (check->channel != NULL && tls.context != NULL)
		nas_conn_enable_tls(check->channel, &tls);
}

static bool
has_waited_too_long(const struct fence_checker *checker, const struct fence_check *check,
		    int64_t now)
{
	int64_t waited = now - check->asked_at;

	return waited >= MAX_ANSWER_TIME || (waited >= checker->export->links.timeout &&
					     (!nas_conn_connected(check->channel) ||
					      nas_conn_tcp_stats(check->channel).unacknowledged));
}

static void
advance(struct fence_checker *checker, struct fence_check *check, int64_t now)
{
	if (check->credit >= FENCE_CHECK_TIME)
		fences_end_group(checker->fences, check->group.id);
	if (!fences_group_stands(checker->fences, check->group.id, now)) {
		end_check(check);
		return;
	}
	if (check->asked_at != 0 && has_waited_too_long(checker, check, now))
		disconnect(check);
	if (check->channel == NULL)
		connect_to_node(checker, check, now);
	if (check->channel != NULL && check->asked_at == 0)
		ask(check, 0, now);
}

void
fence_checker_tick(struct fence_checker *checker, int64_t now)
{
	struct fence_check *check, *next;
	struct fence_group group;

	while (fences_next_group(checker->fences, &group, now)) {
		check = NEW(struct fence_check);
		check->group = group;
		LIST_INSERT_HEAD(&checker->checks, check, entry);
	}
	for (check = LIST_FIRST(&checker->checks); check != NULL; check = next) {
		next = LIST_NEXT(check, entry);
		advance(checker, check, now);
	}
}
