#include "proxy/link/probe_conn.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define MIN_BACKOFF (100 * MILLISECOND)
#define MAX_BACKOFF (2 * SECOND)
#define MAX_REPLY_TIMEOUT (30 * SECOND)

void
probe_conn_close(struct probe_conn *pconn)
{
	struct nas_conn *conn = pconn->conn;

	pconn->conn = NULL;
	pconn->sent_at = 0;
	if (conn != NULL)
		nas_conn_close(conn);
}

/* The reason is copied, because the callback may start a call that overwrites it. */
static void
fail(struct probe_conn *pconn, enum probe_result result)
{
	struct errmsg errmsg = pconn->errmsg;

	probe_conn_close(pconn);
	pconn->on_failure(pconn, result, errmsg.text);
}

static void
on_conn_error(void *context, struct nas_conn *conn, const char *reason)
{
	static const enum probe_result results[] = { [NAS_CONN_BROKEN] = PROBE_LOST,
						     [NAS_CONN_CLOSED] = PROBE_CLOSED,
						     [NAS_CONN_TLS_DROPPED] = PROBE_CLOSED,
						     [NAS_CONN_TLS_REFUSED] = PROBE_REFUSED };
	struct probe_conn *pconn = context;

	pconn->conn = NULL;
	pconn->failure = results[nas_conn_failure(conn)];
	errmsg_set(&pconn->errmsg, "%s", reason);
	/* The next call reuses `task`, so if it is in flight, leave this to on_task_done(). */
	if (pconn->sent_at == 0)
		fail(pconn, pconn->failure);
}

bool
probe_conn_open(struct probe_conn *pconn, struct endpoints endpoints, uint16_t port,
		const struct tls_peer *tls)
{
	struct nas_conn_owner owner = { on_conn_error, pconn, &pconn->last_rx_at };

	probe_conn_close(pconn);
	address_set_port(&endpoints.server, port);
	pconn->conn = nas_conn_open(pconn->base, &endpoints, owner, &pconn->errmsg);
	if (pconn->conn == NULL) {
		fail(pconn, PROBE_FAILED);
		return false;
	}
	if (tls != NULL && tls->context != NULL)
		nas_conn_enable_tls(pconn->conn, tls);
	return true;
}

static void
on_task_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct probe_conn *pconn = CONTAINER_OF(task, struct probe_conn, task);
	int64_t sent_at = pconn->sent_at;

	pconn->sent_at = 0;
	if (outcome == OUTCOME_REPLIED) {
		pconn->on_reply(pconn, reply, sent_at);
		reply_clear(reply);
	} else if (sent_at != 0) {
		fail(pconn, pconn->failure);
	}
}

void
probe_conn_send(struct probe_conn *pconn, unsigned proc)
{
	credential_init_root(&pconn->call.caller);
	pconn->call.proc = &procs[proc];
	pconn->task = (struct rpc_task){ .call = &pconn->call,
					 .xid = rpc_task_new_xid(),
					 .done = on_task_done };
	pconn->sent_at = clock_now();
	nas_conn_send(pconn->conn, &pconn->task);
}

void
probe_conn_ask_port(struct probe_conn *pconn, struct endpoints endpoints, uint32_t program)
{
	if (!probe_conn_open(pconn, endpoints, PMAP_PORT, NULL))
		return;
	pconn->call.args.getport = (pmap2_mapping){ program, 3, IPPROTO_TCP, 0 };
	probe_conn_send(pconn, PROC_GETPORT);
}

const char *
probe_conn_describe_error(const struct proc *proc, const struct reply *reply, struct errmsg *errmsg)
{
	return errmsg_set(errmsg, "the NAS rejects %s with an RPC error: %s", proc->name,
			  rpc_result_text(reply->rpc.result));
}

uint16_t
probe_conn_port(const struct probe_conn *pconn, const struct reply *reply, struct errmsg *errmsg)
{
	if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		probe_conn_describe_error(pconn->call.proc, reply, errmsg);
		return 0;
	}
	errmsg_set(errmsg, "the NAS's rpcbind lists no %s version 3 over TCP",
		   pconn->call.args.getport.prog == NFS_PROGRAM ? "NFS" : "MOUNT");
	return reply->results.port <= UINT16_MAX ? (uint16_t)reply->results.port : 0;
}

bool
probe_conn_is_overdue(struct probe_conn *pconn, int64_t waited, int64_t timeout)
{
	int64_t reply_timeout = MAX(pconn->reply_timeout, timeout);

	if (waited < reply_timeout)
		return false;
	pconn->reply_timeout = MIN(2 * reply_timeout, MAX_REPLY_TIMEOUT);
	return true;
}

static const char *
describe_wait(const struct probe_conn *pconn)
{
	if (nas_conn_in_handshake(pconn->conn))
		return " in the TLS handshake";
	if (pconn->call.proc->id == PROC_GETPORT)
		return " from rpcbind";
	return pconn->call.proc->program == MOUNT_PROGRAM ? " from mountd" : "";
}

void
probe_conn_check_deadline(struct probe_conn *pconn, int64_t timeout, int64_t now)
{
	bool delivered;

	if (pconn->sent_at == 0 || now - pconn->sent_at < timeout)
		return;
	delivered =
		nas_conn_connected(pconn->conn) && !nas_conn_tcp_stats(pconn->conn).unacknowledged;
	if (delivered && !probe_conn_is_overdue(pconn, now - pconn->sent_at, timeout))
		return;
	errmsg_set(&pconn->errmsg, "no reply for %g s%s", clock_seconds(timeout),
		   delivered ? describe_wait(pconn) : "");
	fail(pconn, delivered ? PROBE_UNANSWERED : PROBE_FAILED);
}

int64_t
probe_conn_back_off(int64_t *backoff)
{
	int64_t delay = *backoff;

	*backoff = MIN(MAX(2 * delay, MIN_BACKOFF), MAX_BACKOFF);
	return delay;
}
