#include "proxy/router/router.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/router/pick.h"

#define NO_LINK CONFIG_MAX_LINKS

/* After an outage of all links, how long the first one back waits for the other nodes. */
#define NODE_GRACE (3 * SECOND)

/* A call whose replies make no sense this many times will never get a better one. */
#define MAX_GARBLED 3

/* A request's time in the router. */
struct route {
	TAILQ_ENTRY(route) entry; /* while it waits */
	struct request *request;
	struct load load;
	unsigned only_link;
	unsigned garbled;
};

struct attempt {
	struct exchange exchange;
	struct router *router;
	struct route *route;
	unsigned link;
	int64_t begun_at;
};

TAILQ_HEAD(route_queue, route);

struct router {
	struct stage stage;
	const struct config_export *config;
	struct linkset *links;
	struct pool *pool;
	struct route_queue waiting;
	unsigned turns[LANE_COUNT];
	bool stopping;
};

static void
finish(struct route *route, enum outcome outcome)
{
	struct request *request = route->request;

	free(route);
	request_complete(request, outcome);
}

static bool
serves(const struct link *link, const struct request *request)
{
	return request->only_node == NODE_ANY || link->node == request->only_node;
}

static struct candidate
as_candidate(const struct link *link, unsigned index, enum lane lane)
{
	const struct link_gauge *gauge = &link->gauges[lane];

	return (struct candidate){ index, gauge->outstanding, gauge->rate, gauge->measured_at };
}

/* Picks among the healthiest of the links that can take the request. */
static unsigned
choose_link(struct router *router, const struct route *route, int64_t now)
{
	struct candidate candidates[CONFIG_MAX_LINKS];
	enum link_use best = USE_LAST_RESORT;
	unsigned count = 0;

	for (unsigned i = 0, links = router->links->count; i < links; i++) {
		const struct link *link = router->links->links[i];
		enum link_use use = link->use;

		if (use < best || !serves(link, route->request) ||
		    (route->only_link != NO_LINK && route->only_link != i) ||
		    !pool_ready(router->pool, i, now))
			continue;
		if (use > best) {
			best = use;
			count = 0;
		}
		candidates[count++] = as_candidate(link, i, route->load.lane);
	}
	if (count == 0)
		return NO_LINK;
	return pick_link(router->config->routing, candidates, count, route->load.bytes,
			 router->turns[route->load.lane]++, now);
}

static void on_attempt_done(struct exchange *exchange, enum outcome outcome, struct reply *reply);

static bool
send_on(struct router *router, struct route *route, unsigned link, int64_t now)
{
	struct attempt *attempt = must(malloc(sizeof(*attempt)));
	struct request *request = route->request;

	if (request->xid == 0)
		request->xid = exchange_new_xid();
	*attempt = (struct attempt){
		.exchange = { .call = &request->call,
			      .xid = request->xid,
			      .done = on_attempt_done },
		.router = router,
		.route = route,
		.link = link,
		.begun_at = now,
	};
	if (!pool_send(router->pool, link, route->load.lane, &attempt->exchange)) {
		free(attempt);
		return false;
	}
	link_begin(router->links->links[link], route->load, now);
	return true;
}

static bool
node_is_gone(const struct router *router, const struct request *request, int64_t now)
{
	int64_t up_since = router->links->up_since;

	if (request->only_node == NODE_ANY || up_since == 0 || now - up_since < NODE_GRACE)
		return false;
	for (unsigned i = 0, count = router->links->count; i < count; i++)
		if (serves(router->links->links[i], request) &&
		    router->links->links[i]->use != USE_NONE)
			return false;
	return true;
}

static void
dispatch(struct router *router, struct route *route, int64_t now)
{
	unsigned link;

	if (router->stopping) {
		finish(route, OUTCOME_STOPPED);
		return;
	}
	while ((link = choose_link(router, route, now)) != NO_LINK)
		if (send_on(router, route, link, now))
			return;
	if (node_is_gone(router, route->request, now))
		finish(route, OUTCOME_NOT_SENT);
	else
		TAILQ_INSERT_TAIL(&router->waiting, route, entry);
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

static void
take_reply(struct router *router, struct route *route, struct link *link, struct reply *reply)
{
	struct request *request = route->request;
	enum rpc_verdict verdict = reply->rpc.verdict;

	/* A NAS that is starting or stopping says this. It is an outage, and no answer. */
	if (verdict == VERDICT_NO_PROGRAM || verdict == VERDICT_NO_VERSION) {
		reply_clear(reply);
		link->errors++;
		link_report(link, TROUBLE_LOST,
			    "the NAS says that it does not serve NFS version 3");
		TAILQ_INSERT_TAIL(&router->waiting, route, entry);
		return;
	}
	reply_move(&request->reply, reply);
	request->node = link->node;
	count_data(link, request);
	finish(route, OUTCOME_REPLIED);
}

static void
take_failure(struct router *router, const struct attempt *attempt, enum outcome outcome,
	     int64_t now)
{
	struct route *route = attempt->route;
	struct request *request = route->request;

	if (attempt->exchange.garbled && ++route->garbled == MAX_GARBLED) {
		log_rarely("the NAS keeps sending malformed replies to %s",
			   request->call.proc->name);
		reply_set_status(&request->reply, NFS3ERR_SERVERFAULT);
		finish(route, OUTCOME_REPLIED);
		return;
	}
	/* Only the node that may have carried it out can know it for a copy. */
	if (outcome == OUTCOME_UNKNOWN && proc_mutates(request->call.proc))
		route->only_link = attempt->link;
	dispatch(router, route, now);
}

static void
on_attempt_done(struct exchange *exchange, enum outcome outcome, struct reply *reply)
{
	struct attempt *attempt = CONTAINER_OF(exchange, struct attempt, exchange);
	struct router *router = attempt->router;
	struct link *link = router->links->links[attempt->link];
	int64_t now = clock_now();

	link_end(link, attempt->route->load, outcome == OUTCOME_REPLIED, attempt->begun_at, now);
	if (outcome == OUTCOME_REPLIED) {
		take_reply(router, attempt->route, link, reply);
	} else {
		link->errors++;
		take_failure(router, attempt, outcome, now);
	}
	free(attempt);
}

static void
submit(struct stage *stage, struct request *request)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);
	struct route *route = must(malloc(sizeof(*route)));

	*route = (struct route){ .request = request,
				 .load = load_of(&request->call),
				 .only_link = NO_LINK };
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

static bool
any_link_is_usable(const struct linkset *links)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use >= USE_LAST_RESORT)
			return true;
	return false;
}

static void
tick(struct stage *stage, int64_t now)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);

	pool_tick(router->pool, now);
	if (!TAILQ_EMPTY(&router->waiting) && any_link_is_usable(router->links))
		retry_waiting(router, now);
}

static void
destroy(struct stage *stage)
{
	struct router *router = CONTAINER_OF(stage, struct router, stage);

	router->stopping = true;
	pool_free(router->pool);
	retry_waiting(router, 0);
	free(router);
}

struct stage *
router_new(const struct config_export *config, struct linkset *links, struct pool *pool)
{
	struct router *router = NEW(struct router);

	router->stage = (struct stage){ submit, tick, destroy, NULL };
	router->config = config;
	router->links = links;
	router->pool = pool;
	TAILQ_INIT(&router->waiting);
	return &router->stage;
}
