#include "proxy/link/root_query.h"

#include <stdlib.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* A call on the prober's connection may complete after the query has given it up. */
struct shared_query {
	struct rpc_task task;
	struct root_query *query; /* or NULL */
	struct call call;
	int64_t sent_at;
};

void
root_query_cancel(struct root_query *query)
{
	probe_conn_close(&query->own);
	if (query->shared != NULL) {
		query->shared->query = NULL;
		query->shared->task.call = NULL;
	}
	query->shared = NULL;
	query->unsent = false;
}

static void
finish(struct root_query *query, struct reply *reply, enum probe_result result, const char *reason)
{
	root_query_cancel(query);
	query->unanswered = reply == NULL || reply_status(reply) == NFS3ERR_JUKEBOX;
	query->done(query, reply, result, reason);
}

static void
on_shared_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct shared_query *shared = CONTAINER_OF(task, struct shared_query, task);
	struct root_query *query = shared->query;

	free(shared);
	if (query == NULL)
		return;
	query->shared = NULL;
	query->unsent = outcome != OUTCOME_REPLIED;
	if (outcome == OUTCOME_REPLIED) {
		finish(query, reply, PROBE_OK, "");
		reply_clear(reply);
	}
}

static void
send_on_prober_conn(struct root_query *query)
{
	const struct prober *prober = &query->user->monitor->prober;
	struct shared_query *shared;

	query->unsent = prober->step != PROBER_PROBING || prober->pconn.conn == NULL;
	if (query->unsent)
		return;
	shared = query->shared = NEW(struct shared_query);
	shared->task = (struct rpc_task){ .call = &shared->call,
					  .xid = rpc_task_new_xid(),
					  .done = on_shared_done };
	shared->query = query;
	shared->call.proc = &procs[NFS3_GETATTR];
	shared->call.args.handle = handle_view(&query->handle);
	credential_init_root(&shared->call.caller);
	shared->sent_at = clock_now();
	query->unanswered = true;
	nas_conn_send(prober->pconn.conn, &shared->task);
}

/* A new connection begins with a NULL call, so that its refusal is not blamed on the export. */
static void
on_own_reply(struct probe_conn *own, struct reply *reply, int64_t sent_at)
{
	struct root_query *query = CONTAINER_OF(own, struct root_query, own);

	(void)sent_at;
	if (own->call.proc->id == NFS3_GETATTR) {
		finish(query, reply, PROBE_OK, "");
		return;
	}
	own->call.args.handle = handle_view(&query->handle);
	probe_conn_send(own, NFS3_GETATTR);
}

static void
on_own_failure(struct probe_conn *own, enum probe_result result, const char *reason)
{
	struct root_query *query = CONTAINER_OF(own, struct root_query, own);

	if ((result == PROBE_CLOSED || result == PROBE_FAILED) && own->call.proc->id == NFS3_NULL)
		send_on_prober_conn(query);
	else
		finish(query, NULL,
		       result == PROBE_CLOSED || result == PROBE_LOST ? PROBE_FAILED : result,
		       reason);
}

void
root_query_init(struct root_query *query, struct event_base *base, struct link_user *user)
{
	*query = (struct root_query){
		.user = user,
		.own = { .base = base, .on_reply = on_own_reply, .on_failure = on_own_failure },
	};
}

void
root_query_send(struct root_query *query, const struct handle *handle, bool on_new_conn)
{
	const struct link_monitor *monitor = query->user->monitor;
	const struct prober *prober = &monitor->prober;

	query->handle = *handle;
	query->own.call.proc = &procs[NFS3_NULL];
	if (!query->unanswered && (!on_new_conn || shared_link_is_limited(&monitor->shared)))
		send_on_prober_conn(query);
	else if (probe_conn_open(&query->own, prober->endpoints,
				 address_port(&prober->endpoints.server), &prober->tls))
		probe_conn_send(&query->own, NFS3_NULL);
}

void
root_query_tick(struct root_query *query, int64_t now)
{
	int64_t timeout = query->user->settings.timeout;
	struct errmsg errmsg;

	if (query->unsent)
		send_on_prober_conn(query);
	else if (query->shared == NULL)
		probe_conn_check_deadline(&query->own, timeout, now);
	else if (probe_conn_is_overdue(&query->own, now - query->shared->sent_at, timeout))
		finish(query, NULL, PROBE_UNANSWERED,
		       errmsg_set(&errmsg, "no reply for %g s", clock_seconds(timeout)));
}
