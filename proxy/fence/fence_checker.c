#include "proxy/fence/fence_checker.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"
#include "proxy/link/nas_conn.h"

/*
 * A round that ends more than MAX_FAST_ROUND after the previous one may have spanned a stall, so it
 * counts only as SLOW_ROUND_CREDIT.
 */
#define MAX_FAST_ROUND (400 * MILLISECOND)
#define SLOW_ROUND_CREDIT (100 * MILLISECOND)

/* After this long without a reply, the node is assumed to have dropped the query. */
#define REPLY_TIMEOUT MINUTE

/* The delay between attempts to connect doubles from MIN_BACKOFF to MAX_BACKOFF. */
#define MIN_BACKOFF (100 * MILLISECOND)
#define MAX_BACKOFF (5 * SECOND)

/*
 * The checks of all exports share this many connections on a link, or only one if the NAS limits
 * the number of connections.
 */
#define MAX_CONNS_PER_LINK 32

#define READDIR_COUNT 1024

/* There is one check for each closed connection. A round queries each object of `group`. */
struct fence_check {
	LIST_ENTRY(fence_check) entry;
	struct fence_group group;
	struct nas_conn *conn;          /* NULL while disconnected */
	struct shared_link *counted_in; /* whose `fence_conns` has `conn`, or NULL */
	_Atomic int64_t last_rx_at;
	int64_t connected_at, next_connect_at, backoff;

	struct call call;
	struct rpc_task task;
	size_t object_index;
	int64_t sent_at;         /* of the query in flight; 0 between rounds */
	int64_t round_ended_at;  /* 0 until a round has ended, and again after a failure */
	int64_t responsive_time; /* total time for which the node has been answering */
};

struct fence_checker {
	struct event_base *base;
	const struct export *export;
	LIST_HEAD(, fence_check) checks;
};

struct fence_checker *
fence_checker_new(struct event_base *base, const struct export *export)
{
	struct fence_checker *checker = NEW(struct fence_checker);

	*checker = (struct fence_checker){ .base = base, .export = export };
	return checker;
}

static void
forget_conn(struct fence_check *check)
{
	if (check->counted_in != NULL)
		check->counted_in->fence_conns--;
	check->counted_in = NULL;
	check->conn = NULL;
}

static void
disconnect(struct fence_check *check)
{
	struct nas_conn *conn = check->conn;

	forget_conn(check);
	if (conn != NULL)
		nas_conn_close(conn);
}

static void
free_check(struct fence_check *check)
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
		free_check(check);
	}
	free(checker);
}

static void on_query_reply(struct rpc_task *task, enum request_outcome outcome,
			   struct reply *reply);

/* COMMIT and READDIR change nothing, but need the same disks and locks as the abandoned call. */
static void
send_query(struct fence_check *check, size_t index, int64_t now)
{
	const struct fenced_object *object = &check->group.objects[index];
	nfs_fh3 handle = handle_view(&object->record.handle);

	check->call = (struct call){ .caller = write_state_object_caller(&object->record) };
	if (object->is_dir) {
		check->call.proc = &procs[NFS3_READDIR];
		check->call.args.readdir = (READDIR3args){ .dir = handle, .count = READDIR_COUNT };
	} else {
		check->call.proc = &procs[NFS3_COMMIT];
		check->call.args.commit = (COMMIT3args){ .file = handle };
	}
	check->task = (struct rpc_task){ .call = &check->call,
					 .xid = rpc_task_new_xid(),
					 .done = on_query_reply };
	check->object_index = index;
	check->sent_at = now;
	nas_conn_send(check->conn, &check->task);
}

/* An error counts as an answer too, unless it means that the node is not serving yet. */
static bool
shows_node_is_serving(const struct reply *reply)
{
	return (reply->rpc.result == RPC_RESULT_SUCCESS &&
		reply->results.status != NFS3ERR_JUKEBOX) ||
	       reply->rpc.result == RPC_RESULT_AUTH_ERROR;
}

static void
on_query_reply(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct fence_check *check = CONTAINER_OF(task, struct fence_check, task);
	bool serving = outcome == OUTCOME_REPLIED && shows_node_is_serving(reply);
	int64_t now = clock_now();

	if (reply != NULL)
		reply_clear(reply);
	check->sent_at = 0;
	if (!serving) {
		check->round_ended_at = 0;
	} else if (check->object_index + 1 < check->group.object_count) {
		send_query(check, check->object_index + 1, now);
	} else {
		int64_t elapsed = now - check->round_ended_at;

		if (check->round_ended_at != 0)
			check->responsive_time +=
				elapsed <= MAX_FAST_ROUND ? elapsed : SLOW_ROUND_CREDIT;
		check->round_ended_at = now;
	}
}

static void
on_conn_error(void *context, struct nas_conn *conn, const char *reason)
{
	struct fence_check *check = context;

	(void)conn, (void)reason;
	forget_conn(check);
}

/* Returns `link` if it is responsive, else a responsive link to the same node, or NULL. */
static struct link *
find_responsive_link(const struct linkset *links, struct link *link)
{
	if (link->unresponsive_since == 0)
		return link;
	for (unsigned i = 0; i < links->count; i++)
		if (links->links[i]->node == link->node && links->links[i]->unresponsive_since == 0)
			return links->links[i];
	return NULL;
}

/*
 * Chooses where to connect. Returns false if no suitable link is responsive and has room.
 *
 * The old addresses and port are needed only while packets of the old connection may still arrive.
 * After that, any link to the node will do. A server that has been removed from the conf file has
 * no link, so it is tried without knowing its state.
 */
static bool
choose_endpoints(const struct fence_checker *checker, const struct fence_group *group,
		 struct endpoints *endpoints, struct tls_peer *tls, struct shared_link **shared,
		 int64_t now)
{
	const struct linkset *links = &checker->export->links;
	struct link *link = linkset_find(links, &group->connection);
	bool packets_may_arrive = now < group->packets_expire_at;

	*endpoints = group->connection;
	if (link == NULL) {
		*tls = (struct tls_peer){ .context = links->tls };
		address_format(&endpoints->server, tls->name);
		if (!packets_may_arrive)
			endpoints->local = (union address){ 0 };
		return true;
	}
	if (!packets_may_arrive)
		link = find_responsive_link(links, link);
	if (link == NULL || link->unresponsive_since != 0)
		return false;
	*shared = link->shared;
	if ((*shared)->fence_conns >= (shared_link_is_limited(*shared) ? 1 : MAX_CONNS_PER_LINK))
		return false;
	*tls = shared_link_tls(link->shared);
	*endpoints = link_endpoints(link);
	if (packets_may_arrive)
		endpoints->local = group->connection.local;
	return true;
}

static void
connect_to_node(struct fence_checker *checker, struct fence_check *check, int64_t now)
{
	struct nas_conn_owner owner = { on_conn_error, check, &check->last_rx_at };
	struct shared_link *shared = NULL;
	struct endpoints endpoints;
	struct tls_peer tls;
	struct errmsg errmsg;

	if (now < check->next_connect_at ||
	    !choose_endpoints(checker, &check->group, &endpoints, &tls, &shared, now))
		return;
	check->backoff = MIN(MAX(2 * check->backoff, MIN_BACKOFF), MAX_BACKOFF);
	check->next_connect_at = now + check->backoff;
	check->round_ended_at = 0;
	check->conn = nas_conn_open(checker->base, &endpoints, owner, &errmsg);
	if (check->conn == NULL)
		return;
	if (tls.context != NULL)
		nas_conn_enable_tls(check->conn, &tls);
	check->connected_at = now;
	check->counted_in = shared;
	if (shared != NULL)
		shared->fence_conns++;
}

static bool
query_timed_out(const struct fence_checker *checker, const struct fence_check *check, int64_t now)
{
	int64_t waited = now - check->sent_at;

	return waited >= REPLY_TIMEOUT || (waited >= checker->export->links.timeout &&
					   (!nas_conn_connected(check->conn) ||
					    nas_conn_tcp_stats(check->conn).unacknowledged));
}

/*
 * A check that makes no progress, as when the answer is JUKEBOX, must not keep the only connection
 * that a limited link allows for checks.
 */
static bool
has_had_its_turn(const struct fence_check *check, int64_t now)
{
	return check->counted_in != NULL && shared_link_is_limited(check->counted_in) &&
	       now - check->connected_at >= 2 * FENCE_CHECK_TIME;
}

static void
run_check(struct fence_checker *checker, struct fence_check *check, int64_t now)
{
	if (check->responsive_time >= FENCE_CHECK_TIME)
		fences_end_group(checker->export->fences, check->group.id);
	if (!fences_group_is_active(checker->export->fences, check->group.id, now)) {
		free_check(check);
		return;
	}
	if (check->sent_at != 0 ? query_timed_out(checker, check, now)
				: has_had_its_turn(check, now))
		disconnect(check); /* so that another check can connect */
	else if (check->conn == NULL)
		connect_to_node(checker, check, now);
	if (check->conn != NULL && check->sent_at == 0)
		send_query(check, 0, now);
}

void
fence_checker_tick(struct fence_checker *checker, int64_t now)
{
	struct fence_check *check, *next;
	struct fence_group group;

	while (fences_next_group(checker->export->fences, &group, now)) {
		check = NEW(struct fence_check);
		check->group = group;
		LIST_INSERT_HEAD(&checker->checks, check, entry);
	}
	for (check = LIST_FIRST(&checker->checks); check != NULL; check = next) {
		next = LIST_NEXT(check, entry);
		run_check(checker, check, now);
	}
}
