#include "proxy/router/router.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/fence/abandoned.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/router/hedge.h"

/* After this many malformed replies, a call fails with NFS3ERR_SERVERFAULT. */
#define MAX_MALFORMED_REPLIES 3

/*
 * After JUKEBOX the router retries sooner than Linux would, doubling the delay each time. Once the
 * delay has reached the maximum, after about 11 s in all, the client gets the JUKEBOX and retries
 * by itself.
 */
#define MIN_JUKEBOX_BACKOFF (50 * MILLISECOND)
#define MAX_JUKEBOX_BACKOFF (5 * SECOND)

#define MAX_PARALLEL_ATTEMPTS 4 /* for one request */

struct route_ctx {
	TAILQ_ENTRY(route_ctx) entry; /* in `sent` if it has attempts, else in `waiting` */
	struct request *request;
	struct call_cost cost;
	struct route_hint hint;
	LIST_HEAD(, route_attempt) attempts; /* newest first */
	unsigned attempt_count;
	unsigned malformed_replies; /* unless the call is a mutation */
	int64_t late_at, idle_delay;
	int64_t not_before, backoff;
	struct mutation_record *record; /* for the mutation's next attempt */
	bool nfs_confirmed;             /* see confirm_nfs_is_served() */
};

struct route_attempt {
	struct rpc_task task;
	LIST_ENTRY(route_attempt) entry;
	struct router *router;
	struct route_ctx *route; /* NULL once the request no longer waits for this attempt */
	unsigned link;
	struct nas_conn *conn;
	struct call_cost cost;
	int64_t sent_at;

	/* Only a mutation has these. If the attempt is abandoned, its fence takes `record`. */
	struct mutation_record *record;
	struct abandoned_copy copy;
};

TAILQ_HEAD(route_queue, route_ctx);

struct router {
	struct stage stage;
	struct link_selector selector;
	struct route_queue waiting, sent;
	struct hedge_budget hedges;
	struct fences *fences;
	struct abandoned_copies abandoned;
	struct call null_call;
};

static struct link *
link_of(const struct route_attempt *attempt)
{
	return attempt->router->selector.links->links[attempt->link];
}

static void
complete_route(struct route_ctx *route, enum request_outcome outcome)
{
	struct request *request = route->request;

	free(route);
	request_complete(request, outcome);
}

static void on_attempt_done(struct rpc_task *task, enum request_outcome outcome,
			    struct reply *reply);
static void on_attempt_abandoned(struct rpc_task *task);

/* `call` is the request's own call, or router->null_call. */
static void
send_on_conn(struct router *router, struct route_ctx *route, const struct call *call, unsigned link,
	     struct nas_conn *conn, int64_t now)
{
	struct route_attempt *attempt = must(malloc(sizeof(*attempt)));
	struct request *request = route->request;
	bool needs_new_xid = route->attempt_count > 0 || call == &router->null_call;

	if (request->xid == 0)
		request->xid = rpc_task_new_xid();
	*attempt = (struct route_attempt){
		.task = { .call = call,
			  .xid = needs_new_xid ? rpc_task_new_xid() : request->xid,
			  .done = on_attempt_done },
		.router = router,
		.route = route,
		.link = link,
		.conn = conn,
		.cost = route->cost,
		.sent_at = now,
	};
	if (proc_mutates(call->proc)) {
		attempt->task.abandon = on_attempt_abandoned;
		attempt->record = route->record;
		route->record = NULL;
		attempt->copy = (struct abandoned_copy){ .mutation = request->mutation.copies,
							 .task = &attempt->task,
							 .conn = conn,
							 .link = link_of(attempt) };
		fences_publish_record(router->fences, attempt->record,
				      &request->mutation.copies->subject, nas_conn_endpoints(conn));
	}
	nas_conn_send(conn, &attempt->task);
	link_begin_call(link_of(attempt), route->cost, now);
	LIST_INSERT_HEAD(&route->attempts, attempt, entry);
	if (route->attempt_count++ == 0)
		TAILQ_INSERT_TAIL(&router->sent, route, entry);
}

static bool
send_on_link(struct router *router, struct route_ctx *route, const struct call *call, unsigned link,
	     int64_t now)
{
	struct nas_conn *conn =
		conn_pool_get(router->selector.pool, router->selector.links->links[link]->shared,
			      route->cost.io_class);

	if (conn != NULL)
		send_on_conn(router, route, call, link, conn, now);
	return conn != NULL;
}

static bool
send_with_filter(struct router *router, struct route_ctx *route, const struct link_filter *filter,
		 int64_t now)
{
	struct link_candidate chosen;

	while (link_select(&router->selector, filter, &chosen, now)) {
		if (send_on_link(router, route, &route->request->call, chosen.link, now)) {
			route->late_at = now + hedge_delay(&chosen, route->cost.bytes);
			route->idle_delay = hedge_idle_delay(&chosen, route->cost.bytes);
			return true;
		}
	}
	return false;
}

/* Tries the request's `preferred_node` first if that is healthy, and then the other links. */
static bool
select_and_send(struct router *router, struct route_ctx *route, enum link_use min_use,
		unsigned except_link, bool owner_only, int64_t now)
{
	const struct request *request = route->request;
	struct link_filter filter = { .cost = route->cost,
				      .node = request->route.only_node,
				      .min_use = min_use,
				      .except_link = except_link,
				      .hint = &route->hint,
				      .owner_only = owner_only };

	if (request->route.only_node == NODE_ANY && request->route.preferred_node != NODE_ANY &&
	    link_select_node_is_healthy(router->selector.links, request->route.preferred_node)) {
		struct link_filter preferred = { .cost = route->cost,
						 .node = request->route.preferred_node,
						 .min_use = LINK_USE_NORMAL,
						 .except_link = except_link,
						 .hint = &(struct route_hint){ 0 } };

		if (send_with_filter(router, route, &preferred, now))
			return true;
		if (owner_only)
			return false;
	}
	return send_with_filter(router, route, &filter, now);
}

/*
 * A RENAME goes to the node that created its source. If that node also had an abandoned copy of the
 * creation and then died, the RENAME would have to wait for it. So the retry of a creation goes to
 * another node, even if the first node has a link that still looks healthy.
 */
static bool
retry_creation_elsewhere(struct router *router, struct route_ctx *route, int64_t now)
{
	const struct request *request = route->request;
	struct link_filter filter = { .cost = route->cost,
				      .min_use = LINK_USE_NORMAL,
				      .except_link = NO_LINK,
				      .hint = &route->hint,
				      .except_node = request->mutation.copies->last_node };

	return proc_creates(request->call.proc) && filter.except_node != NODE_ANY &&
	       request->route.only_node == NODE_ANY && request->route.preferred_node == NODE_ANY &&
	       send_with_filter(router, route, &filter, now);
}

/*
 * If an earlier copy is overdue on a connection that still works, the retry goes on that connection
 * with the same XID, so that one reply ends both.
 */
static bool
send_mutation(struct router *router, struct route_ctx *route, int64_t now)
{
	const struct abandoned_copy *earlier =
		abandoned_find_on_live_conn(&router->abandoned, route->request);

	route->record = fences_alloc_record(router->fences);
	if (route->record == NULL)
		return false;
	if (earlier != NULL) {
		send_on_conn(router, route, &route->request->call,
			     CONTAINER_OF(earlier, struct route_attempt, copy)->link, earlier->conn,
			     now);
	} else if (!retry_creation_elsewhere(router, route, now) &&
		   !select_and_send(router, route, LINK_USE_LAST_RESORT, NO_LINK, false, now)) {
		fences_release_record(router->fences, route->record);
		return false;
	}
	return true;
}

static bool
send_first_attempt(struct router *router, struct route_ctx *route, int64_t now)
{
	bool any_node = route->request->route.only_node == NODE_ANY;

	if (proc_mutates(route->request->call.proc))
		return send_mutation(router, route, now);
	return select_and_send(router, route,
			       any_node ? LINK_USE_LAST_RESORT : LINK_USE_COMMIT_ONLY, NO_LINK,
			       false, now);
}

/* Sends, queues or completes a route that has no attempt in flight. */
static void
dispatch(struct router *router, struct route_ctx *route, int64_t now)
{
	if (conn_pool_is_stopped(router->selector.pool))
		complete_route(route, OUTCOME_STOPPED);
	else if (now >= route->not_before && send_first_attempt(router, route, now))
		return;
	else if (link_select_node_is_gone(router->selector.links, route->request->route.only_node,
					  now))
		complete_route(route, OUTCOME_NOT_SENT);
	else
		TAILQ_INSERT_TAIL(&router->waiting, route, entry);
}

static void
detach_attempt(struct route_attempt *attempt)
{
	struct route_ctx *route = attempt->route;

	LIST_REMOVE(attempt, entry);
	if (--route->attempt_count == 0)
		TAILQ_REMOVE(&attempt->router->sent, route, entry);
	attempt->route = NULL;
}

static void
detach_all_attempts(struct route_ctx *route)
{
	struct route_attempt *attempt, *next;

	for (attempt = LIST_FIRST(&route->attempts); attempt != NULL; attempt = next) {
		next = LIST_NEXT(attempt, entry);
		detach_attempt(attempt);
		attempt->task.call = NULL;
	}
}

static void
count_link_bytes(struct link *link, const struct request *request)
{
	if (request->call.proc->id == NFS3_READ)
		link->bytes_read += request_bytes_moved(request);
	else if (request->call.proc->id == NFS3_WRITE)
		link->bytes_written += request_bytes_moved(request);
}

/* A NAS gives these replies while it is starting or stopping. */
static bool
is_program_unavailable(const struct reply *reply)
{
	return reply->rpc.result == RPC_RESULT_PROG_UNAVAIL ||
	       reply->rpc.result == RPC_RESULT_PROG_MISMATCH;
}

/*
 * Returns true, and schedules a retry, if `reply` means that the NAS did not run the call and may
 * do so later. JUKEBOX is retried without limit if request_needs_final_reply(), and for a
 * procedure that Linux would not retry.
 */
static bool
back_off_if_busy(struct route_ctx *route, struct link *link, const struct proc *proc,
		 const struct reply *reply, int64_t now)
{
	if (proc->program == NFS_PROGRAM && is_program_unavailable(reply)) {
		link->errors++;
		shared_link_report_error(link->shared, LINK_ERROR_LOST,
					 "the NAS says that it does not serve NFS version 3");
	} else if (reply_status(reply) != NFS3ERR_JUKEBOX ||
		   (route->backoff >= MAX_JUKEBOX_BACKOFF &&
		    !request_needs_final_reply(route->request) &&
		    proc_retried_after_jukebox(proc))) {
		return false;
	}
	route->backoff = MIN(MAX(2 * route->backoff, MIN_JUKEBOX_BACKOFF), MAX_JUKEBOX_BACKOFF);
	route->not_before = now + route->backoff;
	request_reset(route->request);
	return true;
}

/*
 * If Linux is told that the NFSACL program is unavailable, it stops using ACLs until the next
 * mount. A NAS that is only restarting says the same. So the router sends an NFS NULL call on that
 * link, and passes the error on only if it recurs after that has succeeded.
 */
static void
confirm_nfs_is_served(struct router *router, struct route_ctx *route, unsigned link, int64_t now)
{
	request_reset(route->request);
	if (!send_on_link(router, route, &router->null_call, link, now))
		dispatch(router, route, now);
}

/* `reply` is NULL if the NULL call got none. */
static void
handle_null_reply(struct router *router, struct route_ctx *route, struct link *link,
		  struct reply *reply, int64_t now)
{
	if (reply != NULL) {
		route->nfs_confirmed =
			!back_off_if_busy(route, link, router->null_call.proc, reply, now);
		reply_clear(reply);
	}
	if (route->attempt_count == 0)
		dispatch(router, route, now);
}

static void
handle_reply(const struct route_attempt *attempt, struct route_ctx *route, struct reply *reply,
	     int64_t now)
{
	struct router *router = attempt->router;
	struct request *request = route->request;
	struct link *link = link_of(attempt);

	detach_all_attempts(route);
	if (request->call.proc->program == NFSACL_PROGRAM && is_program_unavailable(reply) &&
	    !route->nfs_confirmed) {
		reply_clear(reply);
		confirm_nfs_is_served(router, route, attempt->link, now);
		return;
	}
	if (back_off_if_busy(route, link, request->call.proc, reply, now)) {
		reply_clear(reply);
		dispatch(router, route, now);
		return;
	}
	reply_move(&request->reply, reply);
	request->reply_node = link->node;
	count_link_bytes(link, request);
	node_select_learn(router->selector.node_selector, &route->hint, &request->call,
			  &request->reply, request->reply_node, now - attempt->sent_at, now);
	hedge_add_credit(&router->hedges, route->cost.bytes);
	complete_route(route, OUTCOME_REPLIED);
}

static void
log_malformed_replies(const struct route_attempt *attempt, const struct proc *proc)
{
	char text[ADDRESS_TEXT_SIZE];
	union address server;

	link_server(link_of(attempt), &server);
	log_ratelimited(
		"%s: %s keeps sending malformed replies to %s; the client gets NFS3ERR_SERVERFAULT",
		ESCAPED(attempt->router->selector.export->config->name),
		address_format(&server, text), proc->name);
}

static void
handle_failure(const struct route_attempt *attempt, struct route_ctx *route,
	       enum request_outcome outcome, bool malformed, int64_t now)
{
	struct router *router = attempt->router;
	struct request *request = route->request;
	/* A mutation gets a new route for each attempt, so its count is kept with its copies. */
	unsigned *malformed_replies = proc_mutates(request->call.proc)
					      ? &request->mutation.copies->malformed_replies
					      : &route->malformed_replies;

	if (malformed && ++*malformed_replies >= MAX_MALFORMED_REPLIES) {
		log_malformed_replies(attempt, request->call.proc);
		detach_all_attempts(route);
		reply_set_status(&request->reply, NFS3ERR_SERVERFAULT);
		complete_route(route, OUTCOME_REPLIED);
	} else if (outcome == OUTCOME_UNKNOWN && proc_mutates(request->call.proc) &&
		   !conn_pool_is_stopped(router->selector.pool)) {
		complete_route(route, OUTCOME_UNKNOWN);
	} else if (route->attempt_count == 0) {
		dispatch(router, route, now);
	}
}

static void
on_abandoned_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct route_attempt *attempt = CONTAINER_OF(task, struct route_attempt, task);

	abandoned_end(&attempt->router->abandoned, &attempt->copy, outcome, reply, clock_now());
	free(attempt);
}

static void
on_attempt_abandoned(struct rpc_task *task)
{
	struct route_attempt *attempt = CONTAINER_OF(task, struct route_attempt, task);
	struct route_ctx *route = attempt->route;
	int64_t now = clock_now();

	link_end_call(link_of(attempt), attempt->cost, false, attempt->sent_at, now);
	link_of(attempt)->errors++;
	abandoned_add(&attempt->router->abandoned, &attempt->copy, attempt->record, now);
	task->done = on_abandoned_done;
	detach_attempt(attempt);
	request_trace_link(route->request, attempt->link);
	handle_failure(attempt, route, OUTCOME_UNKNOWN, false, now);
}

/*
 * If a mutation's outcome is unknown here, its connection has closed. The copy is abandoned and
 * ended in one step, which leaves its fence to the fence checker.
 */
static void
release_or_fence_record(struct route_attempt *attempt, enum request_outcome outcome, int64_t now)
{
	struct router *router = attempt->router;

	if (outcome == OUTCOME_UNKNOWN) {
		abandoned_add(&router->abandoned, &attempt->copy, attempt->record, now);
		abandoned_end(&router->abandoned, &attempt->copy, outcome, NULL, now);
	} else {
		fences_release_record(router->fences, attempt->record);
	}
}

static void
on_attempt_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct route_attempt *attempt = CONTAINER_OF(task, struct route_attempt, task);
	struct route_ctx *route = attempt->route;
	struct link *link = link_of(attempt);
	bool is_null_call = task->call == &attempt->router->null_call;
	int64_t now = clock_now();

	link_end_call(link, attempt->cost, outcome == OUTCOME_REPLIED, attempt->sent_at, now);
	if (attempt->record != NULL)
		release_or_fence_record(attempt, outcome, now);
	if (route != NULL) {
		detach_attempt(attempt);
		request_trace_link(route->request, attempt->link);
		if (is_null_call) {
			handle_null_reply(attempt->router, route, link,
					  outcome == OUTCOME_REPLIED ? reply : NULL, now);
		} else if (outcome == OUTCOME_REPLIED) {
			handle_reply(attempt, route, reply, now);
		} else {
			link->errors++;
			handle_failure(attempt, route, outcome, task->bad_reply, now);
		}
	}
	free(attempt);
}

static void
submit(struct stage *stage, struct request *request)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);
	struct route_ctx *route = must(malloc(sizeof(*route)));

	*route = (struct route_ctx){ .request = request,
				     .cost = meter_call_cost(&request->call),
				     .hint = node_select_hint(router->selector.node_selector,
							      &request->call) };
	if (request->route.handle_is_dir)
		node_select_mark_dir(&route->hint);
	dispatch(router, route, clock_now());
}

static void
retry_waiting(struct router *router, int64_t now)
{
	struct route_queue due = TAILQ_HEAD_INITIALIZER(due);
	struct route_ctx *route;

	TAILQ_CONCAT(&due, &router->waiting, entry);
	while ((route = TAILQ_FIRST(&due)) != NULL) {
		TAILQ_REMOVE(&due, route, entry);
		dispatch(router, route, now);
	}
}

static bool
is_on_unhealthy_links(const struct route_ctx *route)
{
	const struct route_attempt *attempt;

	LIST_FOREACH(attempt, &route->attempts, entry)
		if (link_of(attempt)->use == LINK_USE_NORMAL)
			return false;
	return true;
}

/*
 * A link that is only busy can also pause in the middle of a reply. So such a pause makes a call
 * late only if a client is waiting for it.
 */
static bool
is_late(const struct route_ctx *route, int64_t now)
{
	const struct route_attempt *attempt = LIST_FIRST(&route->attempts);
	int64_t last_rx_at = link_of(attempt)->shared->last_rx_at,
		idle_time = now - MAX(last_rx_at, attempt->sent_at);

	return now >= route->late_at || idle_time >= route->idle_delay ||
	       (route->request->origin.purpose == PURPOSE_CLIENT &&
		idle_time >= hedge_mid_reply_delay(route->idle_delay) &&
		nas_conn_has_partial_reply(attempt->conn));
}

/*
 * A call on an unhealthy link is sent again without charging the hedge budget, since that link
 * carries no traffic. But if no link is responsive, the NAS itself is slow and still has the first
 * attempt, so the budget applies.
 */
static void
hedge_if_needed(struct router *router, struct route_ctx *route, int64_t now)
{
	const struct proc *proc = route->request->call.proc;
	unsigned link = LIST_FIRST(&route->attempts)->link;

	if (proc_mutates(proc) || route->attempt_count == MAX_PARALLEL_ATTEMPTS)
		return;
	if (is_on_unhealthy_links(route) && link_select_any_responsive(router->selector.links))
		select_and_send(router, route, LINK_USE_NORMAL, link, false, now);
	else if (is_late(route, now) && route->attempt_count == 1 && proc->id != NFS3_COMMIT &&
		 hedge_has_credit(&router->hedges) &&
		 select_and_send(router, route, LINK_USE_NORMAL, link, true, now))
		hedge_charge(&router->hedges, route->cost.bytes);
}

static bool
has_ready_link(const struct router *router, int64_t now)
{
	const struct linkset *links = router->selector.links;

	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use == LINK_USE_NORMAL &&
		    conn_pool_ready(router->selector.pool, links->links[i]->shared, now))
			return true;
	return false;
}

static bool
has_mutation_on_link(const struct router *router, unsigned link)
{
	const struct route_ctx *route;

	TAILQ_FOREACH(route, &router->sent, entry)
		if (LIST_FIRST(&route->attempts)->link == link &&
		    proc_mutates(route->request->call.proc))
			return true;
	return false;
}

/*
 * Fences make it safe to abandon a mutation at any time, so this is done as soon as its link is
 * suspect and another link can take it. The link may still work for other exports, so their
 * mutations are disturbed only if this export has one there.
 */
static void
abandon_on_failed_links(struct router *router, int64_t now)
{
	const struct linkset *links = router->selector.links;

	for (unsigned i = 0, count = links->count; i < count; i++)
		if (link_select_link_fails_alone(links, links->links[i]) &&
		    has_mutation_on_link(router, i) && has_ready_link(router, now))
			conn_pool_abandon_mutations(router->selector.pool, links->links[i]->shared);
}

static void
tick(struct stage *stage, int64_t now)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);
	struct linkset *links = router->selector.links;
	struct route_ctx *route;

	conn_pool_tick(router->selector.pool, now);
	if (!TAILQ_EMPTY(&router->sent))
		abandon_on_failed_links(router, now);
	abandoned_tick(&router->abandoned, now);
	if (!TAILQ_EMPTY(&router->waiting) && link_select_any_usable(links))
		retry_waiting(router, now);
	if (links->count > 1 && links->up_since != 0)
		TAILQ_FOREACH(route, &router->sent, entry)
			hedge_if_needed(router, route, now);
}

static void
destroy(struct stage *stage)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);

	conn_pool_stop(router->selector.pool);
	abandoned_clear(&router->abandoned);
	retry_waiting(router, 0);
	node_select_free(router->selector.node_selector);
	free(router);
}

struct stage *
router_new(struct export *export, struct routing_view *view, struct conn_pool *pool)
{
	struct router *router = NEW(struct router);

	router->stage = (struct stage){ .submit = submit, .tick = tick, .destroy = destroy };
	router->selector = (struct link_selector){ .export = export,
						   .links = &export->links,
						   .node_selector = node_select_new(export, view),
						   .pool = pool };
	router->fences = export->fences;
	abandoned_init(&router->abandoned, export->fences, &export->links);
	router->null_call.proc = &procs[NFS3_NULL];
	credential_init_root(&router->null_call.caller);
	TAILQ_INIT(&router->waiting);
	TAILQ_INIT(&router->sent);
	return &router->stage;
}

struct link_selector *
router_link_selector(struct stage *router)
{
	return &CONTAINER_OF(router, struct router, stage)->selector;
}
