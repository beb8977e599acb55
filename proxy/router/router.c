#include "proxy/router/router.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/router/choice.h"
#include "proxy/router/hedge.h"

/* A call whose replies make no sense this many times will never get a better one. */
#define MAX_GARBLED 3

/* A busy NAS is asked again sooner than Linux would, for a while. Then the client takes over. */
#define FIRST_BUSY_WAIT (50 * MILLISECOND)
#define MAX_BUSY_WAIT (5 * SECOND)

#define MAX_ATTEMPTS 4 /* at one time */

/* A request's time in the router. */
struct route {
	TAILQ_ENTRY(route) entry; /* in `waiting` without attempts, else in `sent` */
	struct request *request;
	struct call_cost load;
	struct course course;
	LIST_HEAD(, attempt) attempts; /* the latest first */
	unsigned attempt_count;
	int64_t late_at, quiet_delay;
	int64_t not_before, busy_wait;
	struct mutation_record *record; /* for the attempt that is about to be made */
	bool nfs_answers;               /* see doubt_refusal() */
};

struct attempt {
	struct rpc_task exchange;
	LIST_ENTRY(attempt) entry;
	struct router *router;
	struct route *route; /* NULL once another attempt has been answered */
	unsigned link;
	struct nas_conn *channel;
	struct call_cost load;
	int64_t begun_at;

	/* Of a mutation. The record becomes a fence's if the attempt is abandoned. */
	struct mutation_record *record;
	struct abandoned_copy copy;
};

TAILQ_HEAD(route_queue, route);

struct router {
	struct stage stage;
	struct chooser chooser;
	struct route_queue waiting, sent;
	struct hedge_budget hedges;
	struct fences *fences;
	struct abandoned_copies abandoned;
	struct call ping;
	bool stopping;
};

static struct link *
link_of(const struct attempt *attempt)
{
	return attempt->router->chooser.links->links[attempt->link];
}

static void
finish(struct route *route, enum request_outcome request_outcome)
{
	struct request *request = route->request;

	free(route);
	request_complete(request, request_outcome);
}

static void on_attempt_done(struct rpc_task *exchange, enum request_outcome request_outcome,
			    struct reply *reply);

static void on_attempt_abandoned(struct rpc_task *exchange);

/* The call is the route's own, or the ping. */
static void
send_on_channel(struct router *router, struct route *route, const struct call *call, unsigned link,
		struct nas_conn *channel, int64_t now)
{
	struct attempt *attempt = must(malloc(sizeof(*attempt)));
	struct request *request = route->request;
	bool extra = route->attempt_count > 0 || call == &router->ping;

	if (request->xid == 0)
		request->xid = rpc_task_new_xid();
	*attempt = (struct attempt){
		.exchange = { .call = call,
			      .xid = extra ? rpc_task_new_xid() : request->xid,
			      .done = on_attempt_done },
		.router = router,
		.route = route,
		.link = link,
		.channel = channel,
		.load = route->load,
		.begun_at = now,
	};
	if (proc_mutates(call->proc)) {
		attempt->exchange.abandon = on_attempt_abandoned;
		attempt->record = route->record;
		route->record = NULL;
		attempt->copy = (struct abandoned_copy){ .mutation = request->copies,
							 .exchange = &attempt->exchange,
							 .channel = channel,
							 .link = link_of(attempt) };
		fences_note_sending(router->fences, attempt->record, &request->copies->subject,
				    nas_conn_endpoints(channel));
	}
	nas_conn_send(channel, &attempt->exchange);
	link_begin_call(link_of(attempt), route->load, now);
	LIST_INSERT_HEAD(&route->attempts, attempt, entry);
	if (route->attempt_count++ == 0)
		TAILQ_INSERT_TAIL(&router->sent, route, entry);
}

static bool
send_on(struct router *router, struct route *route, const struct call *call, unsigned link,
	int64_t now)
{
	struct nas_conn *channel = conn_pool_get(router->chooser.pool, link, route->load.io_class);

	if (channel != NULL)
		send_on_channel(router, route, call, link, channel, now);
	return channel != NULL;
}

static bool
send_as_demanded(struct router *router, struct route *route, const struct link_demand *demand,
		 int64_t now)
{
	struct candidate chosen;

	while (choose_link(&router->chooser, demand, &chosen, now)) {
		if (send_on(router, route, &route->request->call, chosen.link, now)) {
			route->late_at = now + hedge_delay(&chosen, route->load.bytes);
			route->quiet_delay = hedge_quiet_delay(&chosen, route->load.bytes);
			return true;
		}
	}
	return false;
}

static bool
send_somewhere(struct router *router, struct route *route, enum link_use least, unsigned except,
	       bool loyal, int64_t now)
{
	const struct request *request = route->request;
	struct link_demand demand = { .load = route->load,
				      .node = request->only_node,
				      .least = least,
				      .except = except,
				      .course = &route->course,
				      .loyal = loyal };

	if (request->only_node == NODE_ANY && request->preferred_node != NODE_ANY &&
	    node_is_well(router->chooser.links, request->preferred_node)) {
		struct link_demand preferred = { .load = route->load,
						 .node = request->preferred_node,
						 .least = LINK_USE_NORMAL,
						 .except = except,
						 .course = &(struct course){ 0 } };

		if (send_as_demanded(router, route, &preferred, now))
			return true;
		if (loyal)
			return false;
	}
	return send_as_demanded(router, route, &demand, now);
}

/*
 * A RENAME goes to the node that made its source. If that node also had an abandoned copy of the
 * creation and then died, the RENAME would have to wait for it. So the retry of a creation goes to
 * another node, even if the first has a link that still looks well.
 */
static bool
retry_creation_elsewhere(struct router *router, struct route *route, int64_t now)
{
	const struct request *request = route->request;
	struct link_demand demand = { .load = route->load,
				      .least = LINK_USE_NORMAL,
				      .except = NO_LINK,
				      .course = &route->course,
				      .except_node = request->copies->last_node };

	return proc_creates(request->call.proc) && demand.except_node != NODE_ANY &&
	       request->only_node == NODE_ANY && request->preferred_node == NODE_ANY &&
	       send_as_demanded(router, route, &demand, now);
}

/* A retry follows a copy that is overdue on a connection that works, so one reply ends both. */
static bool
send_mutation(struct router *router, struct route *route, int64_t now)
{
	const struct abandoned_copy *earlier =
		abandoned_find_in_use(&router->abandoned, route->request);

	route->record = fences_take_record(router->fences);
	if (route->record == NULL)
		return false;
	if (earlier != NULL) {
		send_on_channel(router, route, &route->request->call,
				CONTAINER_OF(earlier, struct attempt, copy)->link, earlier->channel,
				now);
	} else if (!retry_creation_elsewhere(router, route, now) &&
		   !send_somewhere(router, route, LINK_USE_LAST_RESORT, NO_LINK, false, now)) {
		fences_release_record(router->fences, route->record);
		return false;
	}
	return true;
}

static bool
send_first_attempt(struct router *router, struct route *route, int64_t now)
{
	const struct request *request = route->request;

	if (proc_mutates(request->call.proc))
		return send_mutation(router, route, now);
	return send_somewhere(router, route,
			      request->only_node != NODE_ANY ? LINK_USE_COMMIT_ONLY
							     : LINK_USE_LAST_RESORT,
			      NO_LINK, false, now);
}

/* For a route without attempts. */
static void
dispatch(struct router *router, struct route *route, int64_t now)
{
	if (router->stopping)
		finish(route, OUTCOME_STOPPED);
	else if (now >= route->not_before && send_first_attempt(router, route, now))
		return;
	else if (node_is_gone(router->chooser.links, route->request->only_node, now))
		finish(route, OUTCOME_NOT_SENT);
	else
		TAILQ_INSERT_TAIL(&router->waiting, route, entry);
}

static void
detach(struct attempt *attempt)
{
	struct route *route = attempt->route;

	LIST_REMOVE(attempt, entry);
	if (--route->attempt_count == 0)
		TAILQ_REMOVE(&attempt->router->sent, route, entry);
	attempt->route = NULL;
}

static void
drop_attempts(struct route *route)
{
	struct attempt *attempt, *next;

	for (attempt = LIST_FIRST(&route->attempts); attempt != NULL; attempt = next) {
		next = LIST_NEXT(attempt, entry);
		detach(attempt);
		attempt->exchange.call = NULL;
	}
}

static void
count_data(struct link *link, const struct request *request)
{
	const union proc_results *results = &request->reply.results;

	if (reply_status(&request->reply) != NFS3_OK)
		return;
	if (request->call.proc->id == NFS3_READ)
		link->bytes_read += results->read.READ3res_u.resok.count;
	else if (request->call.proc->id == NFS3_WRITE)
		link->bytes_written += results->write.WRITE3res_u.resok.count;
}

/* A NAS that is starting or stopping says this. */
static bool
is_unserved(const struct reply *reply)
{
	return reply->rpc.result == RPC_RESULT_PROG_UNAVAIL ||
	       reply->rpc.result == RPC_RESULT_PROG_MISMATCH;
}

/* Returns true for a reply that says "not now": the call was not carried out. */
static bool
must_wait(struct route *route, struct link *link, const struct proc *proc,
	  const struct reply *reply, int64_t now)
{
	if (proc->program == NFS_PROGRAM && is_unserved(reply)) {
		link->errors++;
		link_report_error(link, LINK_ERROR_LOST,
				  "the NAS says that it does not serve NFS version 3");
	} else if (reply_status(reply) != NFS3ERR_JUKEBOX ||
		   (route->busy_wait >= MAX_BUSY_WAIT && !route->request->in_doubt &&
		    proc_retried_after_jukebox(proc))) {
		return false;
	}
	route->busy_wait = MIN(MAX(2 * route->busy_wait, FIRST_BUSY_WAIT), MAX_BUSY_WAIT);
	route->not_before = now + route->busy_wait;
	route->request->xid = 0; /* or the NAS might answer from its duplicate cache */
	return true;
}

/*
 * Linux gives up ACLs until the next mount once it hears that there is no such program. So that is
 * believed only when it is said again, after the link has shown that it serves NFS.
 */
static void
doubt_refusal(struct router *router, struct route *route, unsigned link, int64_t now)
{
	route->request->xid = 0;
	if (!send_on(router, route, &router->ping, link, now))
		dispatch(router, route, now);
}

/* The reply is NULL if there is none. */
static void
take_pong(struct router *router, struct route *route, struct link *link, struct reply *reply,
	  int64_t now)
{
	if (reply != NULL) {
		route->nfs_answers = !must_wait(route, link, router->ping.proc, reply, now);
		reply_clear(reply);
	}
	if (route->attempt_count == 0)
		dispatch(router, route, now);
}

static void
take_reply(const struct attempt *attempt, struct route *route, struct reply *reply, int64_t now)
{
	struct router *router = attempt->router;
	struct request *request = route->request;
	struct link *link = link_of(attempt);

	drop_attempts(route);
	if (request->call.proc->program == NFSACL_PROGRAM && is_unserved(reply) &&
	    !route->nfs_answers) {
		reply_clear(reply);
		doubt_refusal(router, route, attempt->link, now);
		return;
	}
	if (must_wait(route, link, request->call.proc, reply, now)) {
		reply_clear(reply);
		dispatch(router, route, now);
		return;
	}
	reply_move(&request->reply, reply);
	request->reply_node = link->node;
	count_data(link, request);
	helm_learn(router->chooser.helm, &route->course, &request->call, &request->reply,
		   request->reply_node, now - attempt->begun_at, now);
	hedge_earn(&router->hedges, route->load.bytes);
	finish(route, OUTCOME_REPLIED);
}

static void
take_failure(struct router *router, struct route *route, enum request_outcome request_outcome,
	     bool garbled, int64_t now)
{
	struct request *request = route->request;

	if (garbled && ++request->garbled_replies >= MAX_GARBLED) {
		log_ratelimited("the NAS keeps sending malformed replies to %s",
				request->call.proc->name);
		drop_attempts(route);
		reply_set_status(&request->reply, NFS3ERR_SERVERFAULT);
		finish(route, OUTCOME_REPLIED);
	} else if (request_outcome == OUTCOME_UNKNOWN && proc_mutates(request->call.proc) &&
		   !router->stopping) {
		finish(route, OUTCOME_UNKNOWN);
	} else if (route->attempt_count == 0) {
		dispatch(router, route, now);
	}
}

static void
on_late_end(struct rpc_task *exchange, enum request_outcome request_outcome, struct reply *reply)
{
	struct attempt *attempt = CONTAINER_OF(exchange, struct attempt, exchange);

	abandoned_end(&attempt->router->abandoned, &attempt->copy, request_outcome, reply,
		      clock_now());
	free(attempt);
}

static void
on_attempt_abandoned(struct rpc_task *exchange)
{
	struct attempt *attempt = CONTAINER_OF(exchange, struct attempt, exchange);
	struct route *route = attempt->route;
	int64_t now = clock_now();

	link_end_call(link_of(attempt), attempt->load, false, attempt->begun_at, now);
	link_of(attempt)->errors++;
	abandoned_add(&attempt->router->abandoned, &attempt->copy, attempt->record, now);
	exchange->done = on_late_end;
	detach(attempt);
	request_trace_link(route->request, attempt->link);
	take_failure(attempt->router, route, OUTCOME_UNKNOWN, false, now);
}

/* A mutation whose connection has closed under it is abandoned and ends at once. */
static void
settle_record(struct attempt *attempt, enum request_outcome request_outcome, int64_t now)
{
	struct router *router = attempt->router;

	if (request_outcome == OUTCOME_UNKNOWN) {
		abandoned_add(&router->abandoned, &attempt->copy, attempt->record, now);
		abandoned_end(&router->abandoned, &attempt->copy, request_outcome, NULL, now);
	} else {
		fences_release_record(router->fences, attempt->record);
	}
}

static void
on_attempt_done(struct rpc_task *exchange, enum request_outcome request_outcome,
		struct reply *reply)
{
	struct attempt *attempt = CONTAINER_OF(exchange, struct attempt, exchange);
	struct route *route = attempt->route;
	struct link *link = link_of(attempt);
	bool is_ping = exchange->call == &attempt->router->ping;
	int64_t now = clock_now();

	link_end_call(link, attempt->load, request_outcome == OUTCOME_REPLIED, attempt->begun_at,
		      now);
	if (attempt->record != NULL)
		settle_record(attempt, request_outcome, now);
	if (route != NULL) {
		detach(attempt);
		request_trace_link(route->request, attempt->link);
		if (is_ping) {
			take_pong(attempt->router, route, link,
				  request_outcome == OUTCOME_REPLIED ? reply : NULL, now);
		} else if (request_outcome == OUTCOME_REPLIED) {
			take_reply(attempt, route, reply, now);
		} else {
			link->errors++;
			take_failure(attempt->router, route, request_outcome, exchange->bad_reply,
				     now);
		}
	}
	free(attempt);
}

static void
submit(struct stage *stage, struct request *request)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);
	struct route *route = must(malloc(sizeof(*route)));

	*route = (struct route){ .request = request,
				 .load = meter_call_cost(&request->call),
				 .course = helm_plot(router->chooser.helm, &request->call) };
	if (request->handle_is_dir)
		course_for_directory(&route->course);
	dispatch(router, route, clock_now());
}

static void
retry_waiting(struct router *router, int64_t now)
{
	struct route_queue due = TAILQ_HEAD_INITIALIZER(due);
	struct route *route;

	TAILQ_CONCAT(&due, &router->waiting, entry);
	while ((route = TAILQ_FIRST(&due)) != NULL) {
		TAILQ_REMOVE(&due, route, entry);
		dispatch(router, route, now);
	}
}

/* Whether all its attempts are on links that have fallen out of favour since. */
static bool
is_stranded(const struct route *route)
{
	const struct attempt *attempt;

	LIST_FOREACH(attempt, &route->attempts, entry)
		if (link_of(attempt)->use == LINK_USE_NORMAL)
			return false;
	return true;
}

static bool
is_late(const struct route *route, int64_t now)
{
	const struct attempt *attempt = LIST_FIRST(&route->attempts);
	int64_t heard_at = link_of(attempt)->last_rx_at,
		quiet = now - MAX(heard_at, attempt->begun_at);

	return now >= route->late_at || quiet >= route->quiet_delay ||
	       (quiet >= hedge_broken_off_delay(route->quiet_delay) &&
		nas_conn_has_partial_reply(attempt->channel));
}

/*
 * A stranded call is no extra traffic, as its link carries none, so it needs no budget. But if no
 * link is prompt, it is the NAS that is slow, and it still has the first copy.
 */
static void
consider_hedge(struct router *router, struct route *route, int64_t now)
{
	const struct proc *proc = route->request->call.proc;
	unsigned link = LIST_FIRST(&route->attempts)->link;

	if (proc_mutates(proc) || route->attempt_count == MAX_ATTEMPTS)
		return;
	if (is_stranded(route) && any_link_is_prompt(router->chooser.links))
		send_somewhere(router, route, LINK_USE_NORMAL, link, false, now);
	else if (is_late(route, now) && route->attempt_count == 1 && proc->id != NFS3_COMMIT &&
		 hedge_affordable(&router->hedges) &&
		 send_somewhere(router, route, LINK_USE_NORMAL, link, true, now))
		hedge_spend(&router->hedges, route->load.bytes);
}

static bool
has_ready_link(const struct router *router, int64_t now)
{
	const struct linkset *links = router->chooser.links;

	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use == LINK_USE_NORMAL &&
		    conn_pool_ready(router->chooser.pool, i, now))
			return true;
	return false;
}

/* No fence rests on a timer, so a mutation may leave its link at the first suspicion. */
static void
move_mutations(struct router *router, int64_t now)
{
	const struct linkset *links = router->chooser.links;

	for (unsigned i = 0, count = links->count; i < count; i++)
		if (link_fails_alone(links, links->links[i]) && has_ready_link(router, now))
			conn_pool_abandon_mutations(router->chooser.pool, i);
}

static void
tick(struct stage *stage, int64_t now)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);
	struct linkset *links = router->chooser.links;
	struct route *route;

	conn_pool_tick(router->chooser.pool, now);
	if (!TAILQ_EMPTY(&router->sent))
		move_mutations(router, now);
	abandoned_tick(&router->abandoned, now);
	if (!TAILQ_EMPTY(&router->waiting) && any_link_is_usable(links))
		retry_waiting(router, now);
	if (links->count > 1 && links->up_since != 0)
		TAILQ_FOREACH(route, &router->sent, entry)
			consider_hedge(router, route, now);
}

static void
destroy(struct stage *stage)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);

	router->stopping = true;
	conn_pool_free(router->chooser.pool);
	abandoned_clear(&router->abandoned);
	retry_waiting(router, 0);
	helm_free(router->chooser.helm);
	free(router);
}

struct stage *
router_new(struct export *export, struct view *view, struct conn_pool *conn_pool)
{
	struct router *router = NEW(struct router);

	router->stage = (struct stage){ submit, tick, destroy, NULL };
	router->chooser = (struct chooser){ .export = export,
					    .links = &export->links,
					    .helm = helm_new(export, view),
					    .pool = conn_pool };
	router->fences = export->fences;
	abandoned_init(&router->abandoned, export->fences, &export->links);
	router->ping.proc = &procs[NFS3_NULL];
	credential_init_root(&router->ping.caller);
	TAILQ_INIT(&router->waiting);
	TAILQ_INIT(&router->sent);
	return &router->stage;
}

struct chooser *
router_chooser(struct stage *router)
{
	return &CONTAINER_OF(router, struct router, stage)->chooser;
}
