#include "proxy/locks/nlm_conn.h"

#include <sys/param.h>

#include "proxy/config/config.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define MIN_BACKOFF (100 * MILLISECOND)
#define MAX_BACKOFF SECOND

#define CONNECT_TIMEOUT (10 * SECOND)

/*
 * The timeout is long because a host's first lock can wait for the NAS's statd, which can wait for
 * DNS.
 */
#define CALL_TIMEOUT (30 * SECOND)

static void
mark_failed(struct nlm_conn *conn, const char *reason)
{
	bool was_ready = conn->ready;

	errmsg_set(&conn->error, "%s", reason);
	conn->rpc_conn = NULL;
	conn->ready = false;
	conn->retry_at = clock_now() + conn->backoff;
	conn->backoff = MIN(MAX(2 * conn->backoff, MIN_BACKOFF), MAX_BACKOFF);
	if (was_ready)
		conn->changed(conn);
}

void
nlm_conn_close(struct nlm_conn *conn, const char *reason)
{
	struct nas_conn *rpc_conn = conn->rpc_conn;

	if (rpc_conn == NULL)
		return;
	mark_failed(conn, reason);
	nas_conn_close(rpc_conn);
}

static void
on_broken(void *conn, struct nas_conn *rpc_conn, const char *reason)
{
	(void)rpc_conn;
	mark_failed(conn, reason);
}

static void connect_and_call(struct nlm_conn *conn, unsigned proc, uint16_t port);

static void
handle_getport_reply(struct nlm_conn *conn, uint32_t port)
{
	if (port == 0 || port > UINT16_MAX) {
		nlm_conn_close(conn, "the NAS's rpcbind lists no NLM version 4 over TCP");
		return;
	}
	nas_conn_close(conn->rpc_conn);
	connect_and_call(conn, PROC_NLM_NULL, (uint16_t)port);
}

static void
on_setup_reply(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct nlm_conn *conn = CONTAINER_OF(task, struct nlm_conn, task);
	struct errmsg reason;

	if (outcome != OUTCOME_REPLIED)
		return;
	if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		nlm_conn_close(conn, errmsg_set(&reason, "the NAS does not take %s: %s",
						conn->call.proc->name,
						rpc_result_text(reply->rpc.result)));
	} else if (conn->call.proc->id == PROC_GETPORT) {
		handle_getport_reply(conn, reply->results.port);
	} else {
		conn->ready = true;
		conn->backoff = 0;
		conn->changed(conn);
	}
	reply_clear(reply);
}

static void
connect_and_call(struct nlm_conn *conn, unsigned proc, uint16_t port)
{
	struct nas_conn_owner owner = { on_broken, conn, &conn->last_reply_at };
	struct endpoints endpoints = conn->endpoints;
	struct errmsg errmsg;

	address_set_port(&endpoints.server, port);
	conn->rpc_conn = nas_conn_open(conn->base, &endpoints, owner, &errmsg);
	if (conn->rpc_conn == NULL) {
		mark_failed(conn, errmsg.text);
		return;
	}
	conn->connect_started_at = clock_now();
	conn->call.proc = &procs[proc];
	conn->call.args.getport = (pmap2_mapping){ NLM_PROGRAM, NLM_V4, IPPROTO_TCP, 0 };
	credential_init_root(&conn->call.caller);
	conn->task = (struct rpc_task){ .call = &conn->call,
					.xid = rpc_task_new_xid(),
					.done = on_setup_reply };
	nas_conn_send(conn->rpc_conn, &conn->task);
}

void
nlm_conn_tick(struct nlm_conn *conn, unsigned port, int64_t now)
{
	if (conn->ready) {
		int64_t since = nas_conn_waiting_since(conn->rpc_conn);

		if (since != 0 && now - since >= CALL_TIMEOUT)
			nlm_conn_close(conn, "no reply from the lock manager");
	} else if (conn->rpc_conn != NULL) {
		if (now - conn->connect_started_at >= CONNECT_TIMEOUT)
			nlm_conn_close(conn, conn->call.proc->id == PROC_GETPORT
						     ? "no reply from rpcbind"
						     : "no reply from the lock manager");
	} else if (now >= conn->retry_at) {
		if (port == CONFIG_AUTO)
			connect_and_call(conn, PROC_GETPORT, PMAP_PORT);
		else
			connect_and_call(conn, PROC_NLM_NULL, (uint16_t)port);
	}
}

void
nlm_conn_send(struct nlm_conn *conn, struct rpc_task *task)
{
	nas_conn_send(conn->rpc_conn, task);
}
