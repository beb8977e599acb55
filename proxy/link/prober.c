#include "proxy/link/prober.h"

#include <string.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/link/mountd.h"

#define FIRST_BACK_OFF (100 * MILLISECOND)
#define MAX_BACK_OFF (2 * SECOND)

/* Doubles from link_timeout while the NAS accepts and says nothing: it may only be slow. */
#define MAX_PATIENCE (30 * SECOND)

/* Tried while rpcbind hangs and has not named a port in this run. The identity is checked there. */
#define USUAL_NFS_PORT 2049

static void begin_step(struct prober *prober, enum prober_step step);
static void begin_check(struct prober *prober);

static void
hang_up(struct prober *prober)
{
	struct channel *channel = prober->channel;

	prober->channel = NULL;
	prober->asked_at = 0;
	if (channel != NULL)
		channel_close(channel);
}

void
prober_rest(struct prober *prober, int64_t now)
{
	if (prober->step == STEP_REST)
		return;
	hang_up(prober);
	prober->step = STEP_REST;
	prober->round_trip = 0;
	prober->next_try = now + prober->back_off;
	prober->back_off = MIN(MAX(2 * prober->back_off, FIRST_BACK_OFF), MAX_BACK_OFF);
}

void
prober_forgive(struct prober *prober)
{
	prober->back_off = prober->patience = 0;
}

static void
give_up(struct prober *prober, enum finding finding, const char *reason)
{
	prober_rest(prober, clock_now());
	prober->found(prober, finding, reason);
}

/* A mount that exists needs only NFS, so a link does not wait for mountd or rpcbind. */
static void
fail_step(struct prober *prober, enum finding finding, const char *reason)
{
	union address *server = &prober->endpoints.server;
	bool knows_port = address_port(server) != 0;

	if (prober->step < STEP_CHECK && prober->expected != NULL && finding != FINDING_REFUSED &&
	    (knows_port || finding == FINDING_UNANSWERED)) {
		if (!knows_port)
			address_set_port(server, USUAL_NFS_PORT);
		prober->identity.handle = prober->expected->handle;
		begin_step(prober, STEP_CHECK);
	} else {
		give_up(prober, finding, reason);
	}
}

/* The mounts that exist may still work, so NFS is asked about the known root. */
static void
take_refusal(struct prober *prober, const char *reason)
{
	if (prober->expected == NULL || address_port(&prober->endpoints.server) == 0) {
		give_up(prober, FINDING_REFUSED, reason);
		return;
	}
	reason_set(&prober->refusal, "%s", reason);
	prober->identity.handle = prober->expected->handle;
	begin_step(prober, STEP_CHECK);
}

static void
take_break(struct prober *prober)
{
	enum finding finding = prober->step == STEP_PROBE ? FINDING_LOST : FINDING_FAILED;

	fail_step(prober, prober->break_is_refusal ? FINDING_REFUSED : finding,
		  prober->break_reason.text);
}

static void
on_broken(void *context, struct channel *channel, const char *reason)
{
	struct prober *prober = context;

	prober->channel = NULL;
	prober->break_is_refusal = channel_refused(channel);
	reason_set(&prober->break_reason, "%s", reason);
	/* The next step needs the exchange, so if that is out, on_done() goes on from here. */
	if (prober->asked_at == 0)
		take_break(prober);
}

static void
take_port(struct prober *prober, uint32_t port)
{
	bool nfs = prober->step == STEP_FIND_NFS;
	struct reason reason;

	if (port == 0 || port > UINT16_MAX) {
		fail_step(prober, FINDING_FAILED,
			  reason_set(&reason, "the NAS's rpcbind lists no %s version 3 over TCP",
				     nfs ? "NFS" : "MOUNT"));
	} else if (nfs) {
		address_set_port(&prober->endpoints.server, (uint16_t)port);
		begin_step(prober, STEP_FIND_MOUNT);
	} else {
		prober->mount_port = (uint16_t)port;
		begin_step(prober, STEP_MOUNT);
	}
}

static void
take_mount(struct prober *prober, const struct reply *reply)
{
	const mountres3 *result = &reply->results.mnt;
	struct reason reason;

	if (result->fhs_status != MNT3_OK) {
		take_refusal(
			prober,
			reason_set(
				&reason,
				"the NAS refuses to mount %s (%s); check the path, and that it is "
				"exported to this host",
				ESCAPED(prober->config->path),
				mountstat3_to_str(result->fhs_status)));
		return;
	}
	if (!mountd_takes_auth_sys(&result->mountres3_u.mountinfo)) {
		take_refusal(
			prober,
			reason_set(&reason,
				   "the NAS does not export %s with sec=sys, and Kerberos is not "
				   "supported",
				   ESCAPED(prober->config->path)));
		return;
	}
	prober->identity.handle = mountd_handle(reply);
	begin_step(prober, STEP_CHECK);
}

static void
begin_probing(struct prober *prober, enum finding finding)
{
	prober->local = channel_endpoints(prober->channel)->local;
	address_set_port(&prober->local, 0);
	prober->step = STEP_PROBE;
	prober->found(prober, finding, prober->refusal.text);
}

static void
take_no_root(struct prober *prober, const char *reason)
{
	if (prober->expected == NULL) {
		give_up(prober, FINDING_REFUSED, reason);
		return;
	}
	if (prober->refusal.text[0] == '\0')
		reason_set(&prober->refusal, "%s", reason);
	begin_probing(prober, FINDING_NO_EXPORT);
}

static void
take_root(struct prober *prober, struct reply *reply)
{
	const fattr3 *root = reply_attributes(reply, prober->call.proc);
	struct reason reason;

	if (root != NULL) {
		prober->identity.fsid = root->fsid;
		prober->identity.fileid = root->fileid;
		begin_probing(prober, FINDING_EXPORT);
		return;
	}
	reason_set(&reason, "the NAS answers %s for the export's root",
		   nfsstat3_to_str(reply_status(reply)));
	if (reply_status(reply) == NFS3ERR_JUKEBOX)
		give_up(prober, FINDING_FAILED, reason.text);
	else
		take_no_root(prober, reason.text);
}

static void
take_root_again(struct prober *prober, struct reply *reply)
{
	const fattr3 *root =
		reply_status(reply) == NFS3_OK ? reply_attributes(reply, prober->call.proc) : NULL;

	if (root == NULL ? reply_status(reply) != NFS3ERR_JUKEBOX
			 : !identity_has_attributes(&prober->identity, root))
		begin_check(prober);
}

static void
take_rpc_error(struct prober *prober, enum rpc_result verdict)
{
	struct reason reason;

	reason_set(&reason, "the NAS does not take %s: %s", prober->call.proc->name,
		   rpc_result_text(verdict));
	if (verdict != RPC_RESULT_AUTH_ERROR)
		fail_step(prober, FINDING_FAILED, reason.text);
	else if (prober->step < STEP_CHECK)
		take_refusal(prober, reason.text);
	else if (prober->step == STEP_CHECK)
		take_no_root(prober, reason.text);
	else if (prober->refusal.text[0] == '\0') /* or else a denied probe is no news */
		give_up(prober, FINDING_REFUSED, reason.text);
}

static void
take_reply(struct prober *prober, struct reply *reply, int64_t took)
{
	if (prober->step == STEP_CHECK)
		prober->round_trip = prober->least_round_trip = took;
	if (prober->step == STEP_PROBE && prober->call.proc->id == NFS3_GETATTR) {
		take_root_again(prober, reply);
	} else if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		take_rpc_error(prober, reply->rpc.result);
	} else if (prober->step == STEP_PROBE) {
		prober->round_trip += (took - prober->round_trip) / 4;
		prober->least_round_trip =
			MIN(took, prober->least_round_trip + prober->least_round_trip / 256);
	} else if (prober->step == STEP_CHECK) {
		take_root(prober, reply);
	} else if (prober->step == STEP_MOUNT) {
		take_mount(prober, reply);
	} else {
		take_port(prober, reply->results.port);
	}
}

static void
on_done(struct exchange *exchange, enum request_outcome request_outcome, struct reply *reply)
{
	struct prober *prober = CONTAINER_OF(exchange, struct prober, exchange);
	int64_t took;

	if (request_outcome != OUTCOME_REPLIED) {
		if (prober->asked_at != 0)
			take_break(prober);
		return;
	}
	prober->answered_at = clock_now();
	took = prober->answered_at - prober->asked_at;
	prober->last_asked_at = prober->asked_at;
	prober->asked_at = 0;
	take_reply(prober, reply, MAX(took, 1));
	reply_clear(reply);
}

static void
ask(struct prober *prober, unsigned proc)
{
	prober->call.proc = &procs[proc];
	prober->exchange = (struct exchange){ .call = &prober->call,
					      .xid = exchange_new_xid(),
					      .done = on_done };
	prober->asked_at = clock_now();
	channel_send(prober->channel, &prober->exchange);
}

/* Sets the call's arguments, and returns its procedure. */
static unsigned
prepare(struct prober *prober, union address *server)
{
	union proc_args *args = &prober->call.args;

	if (prober->step == STEP_CHECK) {
		args->handle = handle_view(&prober->identity.handle);
		return NFS3_GETATTR;
	}
	if (prober->step == STEP_MOUNT) {
		address_set_port(server, prober->mount_port);
		snprintf(prober->path, sizeof(prober->path), "%s", prober->config->path);
		args->mnt = prober->path;
		return PROC_MNT;
	}
	address_set_port(server, PMAP_PORT);
	args->getport =
		(pmap2_mapping){ prober->step == STEP_FIND_NFS ? NFS_PROGRAM : MOUNT_PROGRAM, 3,
				 IPPROTO_TCP, 0 };
	return PROC_GETPORT;
}

static void
begin_step(struct prober *prober, enum prober_step step)
{
	const struct config_export *config = prober->config;
	struct channel_owner owner = { on_broken, prober, &prober->heard_at };
	struct endpoints endpoints;
	struct reason failure;
	unsigned proc;

	if (step == STEP_FIND_NFS && config->port != CONFIG_AUTO) {
		address_set_port(&prober->endpoints.server, (uint16_t)config->port);
		step = STEP_FIND_MOUNT;
	}
	if (step == STEP_FIND_MOUNT && config->mount_port != CONFIG_AUTO) {
		prober->mount_port = (uint16_t)config->mount_port;
		step = STEP_MOUNT;
	}
	hang_up(prober);
	prober->step = step;
	endpoints = prober->endpoints;
	proc = prepare(prober, &endpoints.server);
	prober->channel = channel_open(prober->base, &endpoints, owner, &failure);
	if (prober->channel == NULL) {
		give_up(prober, FINDING_FAILED, failure.text);
		return;
	}
	if (step == STEP_CHECK && prober->tls.context != NULL)
		channel_secure(prober->channel, &prober->tls);
	ask(prober, proc);
}

static void
begin_check(struct prober *prober)
{
	credential_init_root(&prober->call.caller);
	prober->began_at = clock_now();
	prober->refusal.text[0] = '\0';
	begin_step(prober, STEP_FIND_NFS);
}

void
prober_check_anew(struct prober *prober)
{
	if (prober->step == STEP_PROBE)
		begin_check(prober);
	else
		prober->next_try = 0;
}

bool
prober_probe_root(struct prober *prober)
{
	if (prober->step != STEP_PROBE || prober->asked_at != 0)
		return false;
	prober->call.args.handle = handle_view(&prober->identity.handle);
	ask(prober, NFS3_GETATTR);
	return true;
}

void
prober_recheck(struct prober *prober)
{
	if (prober->step >= STEP_CHECK)
		begin_step(prober, STEP_CHECK);
	else
		prober->next_try = 0;
}

static void
check_deadline(struct prober *prober, int64_t now)
{
	static const char *const from[] = { [STEP_FIND_NFS] = " from rpcbind",
					    [STEP_FIND_MOUNT] = " from rpcbind",
					    [STEP_MOUNT] = " from mountd",
					    [STEP_CHECK] = "" };
	int64_t timeout = prober->config->link_timeout, patience = MAX(prober->patience, timeout);
	struct reason reason;

	if (now - prober->asked_at < timeout)
		return;
	reason_set(&reason, "no reply for %g s", clock_seconds(timeout));
	if (!channel_connected(prober->channel) || channel_signs(prober->channel).unacknowledged) {
		fail_step(prober, FINDING_FAILED, reason.text);
	} else if (now - prober->asked_at >= patience) {
		prober->patience = MIN(2 * patience, MAX_PATIENCE);
		fail_step(prober, FINDING_UNANSWERED,
			  reason_set(&reason, "no reply for %g s%s", clock_seconds(timeout),
				     channel_shaking(prober->channel) ? " in the TLS handshake"
								      : from[prober->step]));
	}
}

void
prober_tick(struct prober *prober, int64_t now)
{
	if (prober->step == STEP_REST) {
		if (now >= prober->next_try)
			begin_check(prober);
	} else if (prober->step != STEP_PROBE) {
		check_deadline(prober, now);
	}
}

void
prober_probe(struct prober *prober, int64_t interval, int64_t now)
{
	if (prober->step == STEP_PROBE && prober->asked_at == 0 &&
	    now - prober->answered_at >= interval)
		ask(prober, NFS3_NULL);
}

void
prober_signs(const struct prober *prober, struct health_signs *signs, int64_t now)
{
	struct channel_signs tcp;

	if (prober->step != STEP_PROBE || prober->asked_at == 0)
		return;
	tcp = channel_signs(prober->channel);
	signs->silence = MAX(now - MAX(prober->asked_at, signs->data_heard_at), 0);
	signs->unacknowledged = tcp.unacknowledged;
	signs->round_trip = tcp.round_trip;
}
