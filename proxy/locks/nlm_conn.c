#include "proxy/locks/nlm_conn.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define MIN_BACKOFF (100 * MILLISECOND)
#define MAX_BACKOFF SECOND

#define CONNECT_TIMEOUT (10 * SECOND)
#define IDLE_TIMEOUT (5 * SECOND)

/* A host's first lock can wait for the NAS's statd, which can wait for DNS. */
#define CALL_TIMEOUT (30 * SECOND)

/*
 * The NAS may close an idle connection just as a call is sent, so a lost call is sent again at
 * once. A second loss of calls within this time is a failure.
 */
#define INTERRUPTION_WINDOW (30 * SECOND)

/* A lock manager that has restarted may have another port, so rpcbind is asked again. */
static void
mark_down(struct nlm_conn *conn, const char *reason)
{
	bool was_up = conn->state != NLM_CONN_DOWN;

	errmsg_set(&conn->error, "%s", reason);
	conn->rpc_conn = NULL;
	conn->state = NLM_CONN_DOWN;
	conn->port = 0;
	conn->retry_at = clock_now() + conn->backoff;
	conn->backoff = MIN(MAX(2 * conn->backoff, MIN_BACKOFF), MAX_BACKOFF);
	if (was_up)
		conn->on_event(conn, NLM_CONN_INTERRUPTED);
}

void
nlm_conn_fail(struct nlm_conn *conn, const char *reason)
{
	struct nas_conn *rpc_conn = conn->rpc_conn;

	if (rpc_conn == NULL && conn->state == NLM_CONN_DOWN)
		return;
	mark_down(conn, reason);
	if (rpc_conn != NULL)
		nas_conn_close(rpc_conn);
}

static void
mark_closed(struct nlm_conn *conn)
{
	conn->rpc_conn = NULL;
	conn->state = NLM_CONN_CLOSED;
}

static void
on_broken(void *context, struct nas_conn *rpc_conn, const char *reason)
{
	struct nlm_conn *conn = context;
	int64_t now = clock_now(), previous = conn->interrupted_at;

	if (conn->state != NLM_CONN_OPEN) {
		mark_down(conn, reason);
		return;
	}
	if (nas_conn_task_count(rpc_conn) == 0) {
		mark_closed(conn);
		conn->on_event(conn, NLM_CONN_HUNG_UP);
		return;
	}
	conn->interrupted_at = now;
	if (previous != 0 && now - previous < INTERRUPTION_WINDOW) {
		mark_down(conn, reason);
	} else {
		mark_closed(conn);
		conn->on_event(conn, NLM_CONN_INTERRUPTED);
	}
}

static void start_setup(struct nlm_conn *conn);

static void
handle_getport_reply(struct nlm_conn *conn, uint32_t port)
{
	if (port == 0 || port > UINT16_MAX) {
		nlm_conn_fail(conn, "the NAS's rpcbind lists no NLM version 4 over TCP");
		return;
	}
	nas_conn_close(conn->rpc_conn);
	conn->port = (uint16_t)port;
	start_setup(conn);
}

static void
on_setup_reply(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct nlm_conn *conn = CONTAINER_OF(task, struct nlm_conn, task);
	bool was_down = conn->state == NLM_CONN_DOWN;
	struct errmsg reason;

	if (outcome != OUTCOME_REPLIED)
		return;
	if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		nlm_conn_fail(conn, errmsg_set(&reason, "the NAS rejects the call %s: %s",
					       conn->call.proc->name,
					       rpc_result_text(reply->rpc.result)));
	} else if (conn->call.proc->id == PROC_GETPORT) {
		handle_getport_reply(conn, reply->results.port);
	} else {
		conn->state = NLM_CONN_OPEN;
		conn->backoff = 0;
		conn->on_event(conn, was_down ? NLM_CONN_CAME_UP : NLM_CONN_REOPENED);
	}
	reply_clear(reply);
}

/* Sends GETPORT to rpcbind, or NULL to the lock manager, as another program may have its port. */
static void
start_setup(struct nlm_conn *conn)
{
	struct nas_conn_owner owner = { on_broken, conn, &conn->last_reply_at };
	uint16_t port = conn->fixed_port != 0 ? conn->fixed_port : conn->port;
	struct endpoints endpoints = conn->endpoints;
	struct errmsg errmsg;

	address_set_port(&endpoints.server, port != 0 ? port : PMAP_PORT);
	conn->rpc_conn = nas_conn_open(conn->base, &endpoints, owner, &errmsg);
	if (conn->rpc_conn == NULL) {
		mark_down(conn, errmsg.text);
		return;
	}
	conn->connect_started_at = clock_now();
	conn->call.proc = &procs[port != 0 ? PROC_NLM_NULL : PROC_GETPORT];
	conn->call.args.getport = (pmap2_mapping){ NLM_PROGRAM, NLM_V4, IPPROTO_TCP, 0 };
	credential_init_root(&conn->call.caller);
	conn->task = (struct rpc_task){ .call = &conn->call,
					.xid = rpc_task_new_xid(),
					.done = on_setup_reply };
	nas_conn_send(conn->rpc_conn, &conn->task);
}

void
nlm_conn_open(struct nlm_conn *conn, int64_t now)
{
	if (conn->rpc_conn == NULL && (conn->state == NLM_CONN_CLOSED || now >= conn->retry_at))
		start_setup(conn);
}

bool
nlm_conn_is_idle(const struct nlm_conn *conn, int64_t now)
{
	return conn->used_at == 0 || now - conn->used_at >= IDLE_TIMEOUT;
}

bool
nlm_conn_has_failed(const struct nlm_conn *conn)
{
	return conn->backoff != 0;
}

static void
tick_open(struct nlm_conn *conn, int64_t now)
{
	struct nas_conn *rpc_conn = conn->rpc_conn;
	int64_t since = nas_conn_waiting_since(rpc_conn);

	if (since != 0 && now - since >= CALL_TIMEOUT) {
		nlm_conn_fail(conn, "no reply from the lock manager");
	} else if (nas_conn_task_count(rpc_conn) == 0 && nlm_conn_is_idle(conn, now)) {
		mark_closed(conn);
		nas_conn_close(rpc_conn);
	}
}

void
nlm_conn_tick(struct nlm_conn *conn, int64_t now)
{
	if (conn->state == NLM_CONN_OPEN)
		tick_open(conn, now);
	else if (conn->rpc_conn != NULL && now - conn->connect_started_at >= CONNECT_TIMEOUT)
		nlm_conn_fail(conn, conn->call.proc->id == PROC_GETPORT
					    ? "no reply from rpcbind"
					    : "no reply from the lock manager");
	else if (conn->state == NLM_CONN_DOWN)
		nlm_conn_open(conn, now);
}
