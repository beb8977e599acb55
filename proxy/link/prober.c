#include "proxy/link/prober.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/link/mountd.h"

/* The delay between failed export checks doubles between these limits. */
#define MIN_BACKOFF (100 * MILLISECOND)
#define MAX_BACKOFF (2 * SECOND)

/*
 * A NAS that accepts connections but does not reply may only be slow, so `reply_timeout` doubles
 * from link_timeout up to this limit.
 */
#define MAX_REPLY_TIMEOUT (30 * SECOND)

/*
 * This port is tried if rpcbind hangs before it has ever named the NFS port. Guessing is safe,
 * because the export's identity is still checked.
 */
#define DEFAULT_NFS_PORT 2049

static void begin_step(struct prober *prober, enum prober_step step);
static void begin_check(struct prober *prober);

static void
close_conn(struct prober *prober)
{
	struct nas_conn *conn = prober->conn;

	prober->conn = NULL;
	prober->sent_at = 0;
	if (conn != NULL)
		nas_conn_close(conn);
}

void
prober_disconnect(struct prober *prober, int64_t now)
{
	if (prober->step == PROBER_IDLE)
		return;
	close_conn(prober);
	prober->step = PROBER_IDLE;
	prober->rtt = 0;
	prober->retry_at = now + prober->backoff;
	prober->backoff = MIN(MAX(2 * prober->backoff, MIN_BACKOFF), MAX_BACKOFF);
}

void
prober_reset_backoff(struct prober *prober)
{
	prober->backoff = prober->reply_timeout = 0;
}

static void
fail_check(struct prober *prober, enum probe_result result, const char *reason)
{
	prober_disconnect(prober, clock_now());
	prober->on_result(prober, result, reason);
}

/*
 * Existing mounts need only NFS. So if rpcbind or mountd fails and the root is known, skip to the
 * GETATTR instead of failing the check.
 */
static void
fail_step(struct prober *prober, enum probe_result result, const char *reason)
{
	union address *server = &prober->endpoints.server;
	bool knows_port = address_port(server) != 0;

	if (prober->step < PROBER_GETATTR && prober->expected != NULL && result != PROBE_REFUSED &&
	    (knows_port || result == PROBE_UNANSWERED)) {
		if (!knows_port)
			address_set_port(server, DEFAULT_NFS_PORT);
		prober->identity.handle = prober->expected->handle;
		begin_step(prober, PROBER_GETATTR);
	} else {
		fail_check(prober, result, reason);
	}
}

/* Existing mounts may still work after MNT is refused, so go on to a GETATTR of the known root. */
static void
handle_mount_refusal(struct prober *prober, const char *reason)
{
	if (prober->expected == NULL || address_port(&prober->endpoints.server) == 0) {
		fail_check(prober, PROBE_REFUSED, reason);
		return;
	}
	errmsg_set(&prober->refusal, "%s", reason);
	prober->identity.handle = prober->expected->handle;
	begin_step(prober, PROBER_GETATTR);
}

static void
handle_conn_error(struct prober *prober)
{
	enum probe_result result = prober->step == PROBER_PROBING ? PROBE_LOST : PROBE_FAILED;

	fail_step(prober, prober->tls_refused ? PROBE_REFUSED : result, prober->conn_errmsg.text);
}

static void
on_conn_error(void *context, struct nas_conn *conn, const char *reason)
{
	struct prober *prober = context;

	prober->conn = NULL;
	prober->tls_refused = nas_conn_tls_refused(conn);
	errmsg_set(&prober->conn_errmsg, "%s", reason);
	/* The next step reuses `task`, so if it is in flight, leave this to on_task_done(). */
	if (prober->sent_at == 0)
		handle_conn_error(prober);
}

static void
handle_getport_reply(struct prober *prober, uint32_t port)
{
	bool nfs = prober->step == PROBER_GETPORT_NFS;
	struct errmsg errmsg;

	if (port == 0 || port > UINT16_MAX) {
		fail_step(prober, PROBE_FAILED,
			  errmsg_set(&errmsg, "the NAS's rpcbind lists no %s version 3 over TCP",
				     nfs ? "NFS" : "MOUNT"));
	} else if (nfs) {
		address_set_port(&prober->endpoints.server, (uint16_t)port);
		begin_step(prober, PROBER_GETPORT_MOUNT);
	} else {
		prober->mount_port = (uint16_t)port;
		begin_step(prober, PROBER_MOUNT);
	}
}

static void
handle_mount_reply(struct prober *prober, const struct reply *reply)
{
	const mountres3 *result = &reply->results.mnt;
	struct errmsg errmsg;

	if (result->fhs_status != MNT3_OK) {
		handle_mount_refusal(
			prober,
			errmsg_set(
				&errmsg,
				"the NAS refuses to mount %s (%s); check the path, and that it is "
				"exported to this host",
				ESCAPED(prober->config->path),
				mountstat3_to_str(result->fhs_status)));
		return;
	}
	if (!mountd_allows_auth_sys(&result->mountres3_u.mountinfo)) {
		handle_mount_refusal(
			prober,
			errmsg_set(&errmsg,
				   "the NAS does not export %s with sec=sys, and Kerberos is not "
				   "supported",
				   ESCAPED(prober->config->path)));
		return;
	}
	prober->identity.handle = mountd_handle(reply);
	begin_step(prober, PROBER_GETATTR);
}

static void
begin_probing(struct prober *prober, enum probe_result result)
{
	prober->local = nas_conn_endpoints(prober->conn)->local;
	address_set_port(&prober->local, 0);
	prober->step = PROBER_PROBING;
	prober->on_result(prober, result, prober->refusal.text);
}

static void
handle_missing_root(struct prober *prober, const char *reason)
{
	if (prober->expected == NULL) {
		fail_check(prober, PROBE_REFUSED, reason);
		return;
	}
	if (prober->refusal.text[0] == '\0')
		errmsg_set(&prober->refusal, "%s", reason);
	begin_probing(prober, PROBE_NO_EXPORT);
}

static void
handle_getattr_reply(struct prober *prober, struct reply *reply)
{
	const fattr3 *root = reply_attributes(reply, prober->call.proc);
	struct errmsg errmsg;

	if (root != NULL) {
		prober->identity.fsid = root->fsid;
		prober->identity.fileid = root->fileid;
		begin_probing(prober, PROBE_EXPORT_FOUND);
		return;
	}
	errmsg_set(&errmsg, "the NAS answers %s for the export's root",
		   nfsstat3_to_str(reply_status(reply)));
	if (reply_status(reply) == NFS3ERR_JUKEBOX)
		fail_check(prober, PROBE_FAILED, errmsg.text);
	else
		handle_missing_root(prober, errmsg.text);
}

static void
handle_root_probe_reply(struct prober *prober, struct reply *reply)
{
	const fattr3 *root =
		reply_status(reply) == NFS3_OK ? reply_attributes(reply, prober->call.proc) : NULL;

	if (root == NULL ? reply_status(reply) != NFS3ERR_JUKEBOX
			 : !identity_has_attributes(&prober->identity, root))
		begin_check(prober);
}

static void
handle_rpc_error(struct prober *prober, enum rpc_result result)
{
	struct errmsg errmsg;

	errmsg_set(&errmsg, "the NAS rejects %s with an RPC error: %s", prober->call.proc->name,
		   rpc_result_text(result));
	if (result != RPC_RESULT_AUTH_ERROR)
		fail_step(prober, PROBE_FAILED, errmsg.text);
	else if (prober->step < PROBER_GETATTR)
		handle_mount_refusal(prober, errmsg.text);
	else if (prober->step == PROBER_GETATTR)
		handle_missing_root(prober, errmsg.text);
	else if (prober->refusal.text[0] == '\0') /* skip if already known */
		fail_check(prober, PROBE_REFUSED, errmsg.text);
}

static void
handle_reply(struct prober *prober, struct reply *reply, int64_t elapsed)
{
	if (prober->step == PROBER_GETATTR)
		prober->rtt = prober->min_rtt = elapsed;
	if (prober->step == PROBER_PROBING && prober->call.proc->id == NFS3_GETATTR) {
		handle_root_probe_reply(prober, reply);
	} else if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		handle_rpc_error(prober, reply->rpc.result);
	} else if (prober->step == PROBER_PROBING) {
		prober->rtt += (elapsed - prober->rtt) / 4;
		prober->min_rtt = MIN(elapsed, prober->min_rtt + prober->min_rtt / 256);
	} else if (prober->step == PROBER_GETATTR) {
		handle_getattr_reply(prober, reply);
	} else if (prober->step == PROBER_MOUNT) {
		handle_mount_reply(prober, reply);
	} else {
		handle_getport_reply(prober, reply->results.port);
	}
}

static void
on_task_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct prober *prober = CONTAINER_OF(task, struct prober, task);
	int64_t elapsed;

	if (outcome != OUTCOME_REPLIED) {
		if (prober->sent_at != 0)
			handle_conn_error(prober);
		return;
	}
	prober->answered_at = clock_now();
	elapsed = prober->answered_at - prober->sent_at;
	prober->last_sent_at = prober->sent_at;
	prober->sent_at = 0;
	handle_reply(prober, reply, MAX(elapsed, 1));
	reply_clear(reply);
}

static void
send_call(struct prober *prober, unsigned proc)
{
	prober->call.proc = &procs[proc];
	prober->task = (struct rpc_task){ .call = &prober->call,
					  .xid = rpc_task_new_xid(),
					  .done = on_task_done };
	prober->sent_at = clock_now();
	nas_conn_send(prober->conn, &prober->task);
}

/* Sets the arguments and the server port for the current step, and returns its procedure. */
static unsigned
prepare_call(struct prober *prober, union address *server)
{
	union proc_args *args = &prober->call.args;

	if (prober->step == PROBER_GETATTR) {
		args->handle = handle_view(&prober->identity.handle);
		return NFS3_GETATTR;
	}
	if (prober->step == PROBER_MOUNT) {
		address_set_port(server, prober->mount_port);
		snprintf(prober->path, sizeof(prober->path), "%s", prober->config->path);
		args->mnt = prober->path;
		return PROC_MNT;
	}
	address_set_port(server, PMAP_PORT);
	args->getport =
		(pmap2_mapping){ prober->step == PROBER_GETPORT_NFS ? NFS_PROGRAM : MOUNT_PROGRAM,
				 3, IPPROTO_TCP, 0 };
	return PROC_GETPORT;
}

static void
begin_step(struct prober *prober, enum prober_step step)
{
	const struct config_export *config = prober->config;
	struct nas_conn_owner owner = { on_conn_error, prober, &prober->last_rx_at };
	struct endpoints endpoints;
	struct errmsg errmsg;
	unsigned proc;

	if (step == PROBER_GETPORT_NFS && config->port != CONFIG_AUTO) {
		address_set_port(&prober->endpoints.server, (uint16_t)config->port);
		step = PROBER_GETPORT_MOUNT;
	}
	if (step == PROBER_GETPORT_MOUNT && config->mount_port != CONFIG_AUTO) {
		prober->mount_port = (uint16_t)config->mount_port;
		step = PROBER_MOUNT;
	}
	close_conn(prober);
	prober->step = step;
	endpoints = prober->endpoints;
	proc = prepare_call(prober, &endpoints.server);
	prober->conn = nas_conn_open(prober->base, &endpoints, owner, &errmsg);
	if (prober->conn == NULL) {
		fail_check(prober, PROBE_FAILED, errmsg.text);
		return;
	}
	if (step == PROBER_GETATTR && prober->tls.context != NULL)
		nas_conn_enable_tls(prober->conn, &prober->tls);
	send_call(prober, proc);
}

static void
begin_check(struct prober *prober)
{
	credential_init_root(&prober->call.caller);
	prober->check_began_at = clock_now();
	prober->refusal.text[0] = '\0';
	begin_step(prober, PROBER_GETPORT_NFS);
}

void
prober_recheck_export(struct prober *prober)
{
	if (prober->step == PROBER_PROBING)
		begin_check(prober);
	else
		prober->retry_at = 0;
}

bool
prober_probe_root(struct prober *prober)
{
	if (prober->step != PROBER_PROBING || prober->sent_at != 0)
		return false;
	prober->call.args.handle = handle_view(&prober->identity.handle);
	send_call(prober, NFS3_GETATTR);
	return true;
}

void
prober_restart_tls(struct prober *prober)
{
	if (prober->step >= PROBER_GETATTR)
		begin_step(prober, PROBER_GETATTR);
	else
		prober->retry_at = 0;
}

/* A step fails after link_timeout if TCP does not get through, or else after `reply_timeout`. */
static void
check_deadline(struct prober *prober, int64_t now)
{
	static const char *const from[] = { [PROBER_GETPORT_NFS] = " from rpcbind",
					    [PROBER_GETPORT_MOUNT] = " from rpcbind",
					    [PROBER_MOUNT] = " from mountd",
					    [PROBER_GETATTR] = "" };
	int64_t timeout = prober->config->link_timeout,
		reply_timeout = MAX(prober->reply_timeout, timeout);
	struct errmsg errmsg;

	if (now - prober->sent_at < timeout)
		return;
	errmsg_set(&errmsg, "no reply for %g s", clock_seconds(timeout));
	if (!nas_conn_connected(prober->conn) || nas_conn_tcp_stats(prober->conn).unacknowledged) {
		fail_step(prober, PROBE_FAILED, errmsg.text);
	} else if (now - prober->sent_at >= reply_timeout) {
		prober->reply_timeout = MIN(2 * reply_timeout, MAX_REPLY_TIMEOUT);
		fail_step(prober, PROBE_UNANSWERED,
			  errmsg_set(&errmsg, "no reply for %g s%s", clock_seconds(timeout),
				     nas_conn_in_handshake(prober->conn) ? " in the TLS handshake"
									 : from[prober->step]));
	}
}

void
prober_tick(struct prober *prober, int64_t now)
{
	if (prober->step == PROBER_IDLE) {
		if (now >= prober->retry_at)
			begin_check(prober);
	} else if (prober->step != PROBER_PROBING) {
		check_deadline(prober, now);
	}
}

void
prober_probe(struct prober *prober, int64_t interval, int64_t now)
{
	if (prober->step == PROBER_PROBING && prober->sent_at == 0 &&
	    now - prober->answered_at >= interval)
		send_call(prober, NFS3_NULL);
}

void
prober_get_inputs(const struct prober *prober, struct health_inputs *inputs, int64_t now)
{
	struct tcp_stats tcp;

	if (prober->step != PROBER_PROBING || prober->sent_at == 0)
		return;
	tcp = nas_conn_tcp_stats(prober->conn);
	inputs->silence = MAX(now - MAX(prober->sent_at, inputs->data_rx_at), 0);
	inputs->unacknowledged = tcp.unacknowledged;
	inputs->tcp_rtt = tcp.rtt;
}
