#include "proxy/link/export_check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/link/mountd.h"

/* When a link comes up, all its exports are checked, but only this many ask mountd at a time. */
#define MAX_MOUNTD_CONNS 8

/* After a search for a reference, the next waits this long for each export that was tried. */
#define REST_PER_CANDIDATE (250 * MILLISECOND)

/* The NAS has probably dropped a GETATTR that is this old, so the connection is replaced. */
#define MAX_QUERY_AGE (5 * MINUTE)

/* A GETATTR on the prober's connection, which may complete after the check has given it up. */
struct root_query {
	struct rpc_task task;
	struct export_check *check; /* or NULL */
	struct call call;
	int64_t sent_at;
};

static void try_next_candidate(struct export_check *check);
static void try_next_reference(struct export_check *check);

static struct prober *
prober_of(const struct export_check *check)
{
	return &check->user->monitor->prober;
}

static void
close_mountd(struct export_check *check)
{
	probe_conn_close(&check->mountd);
	if (check->turn != NULL)
		check->turn->mountd_conns--;
	check->turn = NULL;
}

static void
end_check(struct export_check *check, enum check_step step, int64_t now)
{
	close_mountd(check);
	if (check->query != NULL) {
		check->query->check = NULL;
		check->query->task.call = NULL;
		check->query = NULL;
	}
	export_index_clear(&check->exports);
	check->rest_until = now + (MAX(check->candidates, 1) - 1) * REST_PER_CANDIDATE;
	check->step = step;
}

void
export_check_stop(struct export_check *check, int64_t now)
{
	if (check->step == CHECK_IDLE)
		return;
	end_check(check, CHECK_IDLE, now);
	check->retry_at = MAX(now + probe_conn_back_off(&check->backoff), check->rest_until);
}

void
export_check_restart(struct export_check *check, int64_t now)
{
	end_check(check, CHECK_WAITING, now);
	check->began_at = now;
	check->waiting_since = 0;
	check->spares_mountd = false;
}

void
export_check_reconnect(struct export_check *check, int64_t now)
{
	bool is_current = check->step == CHECK_DONE || check->spares_mountd;

	export_check_restart(check, now);
	check->spares_mountd = is_current && check->refusal.text[0] == '\0' &&
			       check->user->monitor->shared.max_conns != CONNS_UNLIMITED;
}

void
export_check_reset_backoff(struct export_check *check)
{
	check->backoff = check->mountd.reply_timeout = 0;
}

static void
fail_check(struct export_check *check, enum probe_result result, const char *reason)
{
	export_check_stop(check, clock_now());
	check->on_result(check, result, reason);
}

static void
finish_check(struct export_check *check, enum probe_result result)
{
	end_check(check, CHECK_DONE, clock_now());
	check->on_result(check, result, check->refusal.text);
}

static bool
may_be_prefix(const struct export_check *check)
{
	return check->expected == NULL || check->expected->path[0] != '\0';
}

static void
handle_missing_root(struct export_check *check, const char *reason)
{
	if (check->refusal.text[0] == '\0')
		errmsg_set(&check->refusal, "%s", reason);
	if (check->mounted && check->identity.path[0] != '\0')
		try_next_reference(check);
	else if (check->expected == NULL)
		fail_check(check, PROBE_REFUSED, reason);
	else
		finish_check(check, PROBE_NO_EXPORT);
}

static void
handle_getattr_reply(struct export_check *check, struct reply *reply)
{
	const struct proc *getattr = &procs[NFS3_GETATTR];
	const fattr3 *root =
		reply_status(reply) == NFS3_OK ? reply_attributes(reply, getattr) : NULL;
	struct errmsg errmsg;

	if (check->step == CHECK_DONE) {
		if (reply_status(reply) != NFS3ERR_JUKEBOX &&
		    !identity_has_attributes(&check->identity, root))
			export_check_restart(check, clock_now());
	} else if (root != NULL) {
		check->identity.fsid = root->fsid;
		check->identity.fileid = root->fileid;
		if (check->mounted)
			check->refusal.text[0] = '\0';
		finish_check(check, PROBE_OK);
	} else if (reply->rpc.result == RPC_RESULT_AUTH_ERROR) {
		handle_missing_root(check, probe_conn_describe_error(getattr, reply, &errmsg));
	} else if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		fail_check(check, PROBE_FAILED, probe_conn_describe_error(getattr, reply, &errmsg));
	} else {
		errmsg_set(&errmsg, "the NAS answers %s for the export's root",
			   nfsstat3_to_str(reply_status(reply)));
		if (reply_status(reply) == NFS3ERR_JUKEBOX)
			fail_check(check, PROBE_FAILED, errmsg.text);
		else
			handle_missing_root(check, errmsg.text);
	}
}

/* If the connection has closed, export_check_tick() sends the query again on the next one. */
static void
on_query_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct root_query *query = CONTAINER_OF(task, struct root_query, task);
	struct export_check *check = query->check;

	free(query);
	if (check == NULL)
		return;
	check->query = NULL;
	if (outcome == OUTCOME_REPLIED) {
		handle_getattr_reply(check, reply);
		reply_clear(reply);
	}
}

static bool
send_query(struct export_check *check)
{
	struct prober *prober = prober_of(check);
	struct root_query *query;

	if (check->query != NULL || prober->step != PROBER_PROBING || prober->pconn.conn == NULL)
		return false;
	query = check->query = NEW(struct root_query);
	query->task = (struct rpc_task){ .call = &query->call,
					 .xid = rpc_task_new_xid(),
					 .done = on_query_done };
	query->check = check;
	query->call.proc = &procs[NFS3_GETATTR];
	query->call.args.handle = handle_view(&check->identity.handle);
	credential_init_root(&query->call.caller);
	query->sent_at = clock_now();
	nas_conn_send(prober->pconn.conn, &query->task);
	return true;
}

static void
send_getattr(struct export_check *check)
{
	close_mountd(check);
	check->step = CHECK_GETATTR;
	send_query(check);
}

bool
export_check_probe_root(struct export_check *check)
{
	return check->step == CHECK_DONE && send_query(check);
}

/* Existing mounts need only NFS, so without a handle from mountd the known root is checked. */
static void
go_on_without_mountd(struct export_check *check, enum probe_result result, const char *reason)
{
	if (check->expected == NULL) {
		fail_check(check, result, reason);
		return;
	}
	check->identity = *check->expected;
	check->mounted = false;
	send_getattr(check);
}

static void
on_mountd_failure(struct probe_conn *mountd, enum probe_result result, const char *reason)
{
	struct export_check *check = CONTAINER_OF(mountd, struct export_check, mountd);

	/* The list may just be too long to receive. */
	if (check->refusal.text[0] != '\0' && check->candidates == 0 && result == PROBE_LOST)
		try_next_candidate(check);
	else if (check->refusal.text[0] != '\0')
		go_on_without_mountd(check, PROBE_REFUSED, check->refusal.text);
	else
		go_on_without_mountd(check, result == PROBE_UNANSWERED ? result : PROBE_FAILED,
				     reason);
}

static void
send_to_mountd(struct export_check *check, unsigned proc)
{
	check->step = CHECK_MOUNTING;
	if (check->mountd.conn != NULL ||
	    probe_conn_open(&check->mountd, prober_of(check)->endpoints, check->mount_port, NULL))
		probe_conn_send(&check->mountd, proc);
}

/* Mounts identity.path below the export's path. */
static void
send_mnt(struct export_check *check)
{
	const char *path = check->config->path, *below = check->identity.path;

	if (snprintf(check->path, sizeof(check->path), "%s%s%s", path,
		     below[0] != '\0' && strcmp(path, "/") != 0 ? "/" : "",
		     below) >= (int)sizeof(check->path))
		check->path[0] = '\0';
	check->mountd.call.args.mnt = check->path;
	send_to_mountd(check, PROC_MNT);
}

static void
try_next_candidate(struct export_check *check)
{
	const char *prefix = check->config->path + 1, *path = NULL;
	size_t count, index = check->candidates++;
	char *const *listed = export_index_below(&check->exports, prefix, &count);

	if (index < count)
		path = path_below(listed[index], prefix);
	else if (index == count && check->wanted[0] != '\0')
		path = check->wanted;
	if (path == NULL) {
		go_on_without_mountd(check, PROBE_REFUSED, check->refusal.text);
		return;
	}
	snprintf(check->identity.path, sizeof(check->identity.path), "%s", path);
	send_mnt(check);
}

/* The order is the export's own path, the known reference, and then the NAS's list. */
static void
try_next_reference(struct export_check *check)
{
	if (check->candidates > 0) {
		try_next_candidate(check);
	} else if (check->identity.path[0] == '\0' && check->expected != NULL) {
		check->refusal.text[0] = '\0';
		memcpy(check->identity.path, check->expected->path, sizeof(check->identity.path));
		send_mnt(check);
	} else {
		send_to_mountd(check, PROC_EXPORT);
	}
}

/* Returns false if mountd has accepted the path. */
static bool
describe_refusal(const struct export_check *check, const struct reply *reply, struct errmsg *errmsg)
{
	const mountres3 *result = &reply->results.mnt;

	if (reply->rpc.result != RPC_RESULT_SUCCESS)
		probe_conn_describe_error(&procs[PROC_MNT], reply, errmsg);
	else if (result->fhs_status != MNT3_OK)
		errmsg_set(errmsg,
			   "the NAS refuses to mount %s (%s); check the path, and that it is "
			   "exported to this host",
			   ESCAPED(check->path), mountstat3_to_str(result->fhs_status));
	else if (!mountd_allows_auth_sys(&result->mountres3_u.mountinfo))
		errmsg_set(errmsg,
			   "the NAS does not export %s with sec=sys, and Kerberos is not supported",
			   ESCAPED(check->path));
	else
		return false;
	return true;
}

static void
handle_mnt_reply(struct export_check *check, const struct reply *reply)
{
	struct errmsg errmsg;

	if (!describe_refusal(check, reply, &errmsg)) {
		check->identity.handle = mountd_handle(reply);
		check->mounted = true;
		send_getattr(check);
		return;
	}
	if (check->refusal.text[0] == '\0')
		check->refusal = errmsg;
	if (may_be_prefix(check))
		try_next_reference(check);
	else
		go_on_without_mountd(check, PROBE_REFUSED, errmsg.text);
}

static void
handle_getport_reply(struct export_check *check, const struct reply *reply)
{
	struct errmsg errmsg;
	uint16_t port = probe_conn_port(&check->mountd, reply, &errmsg);

	probe_conn_close(&check->mountd);
	if (port == 0) {
		on_mountd_failure(&check->mountd, PROBE_FAILED, errmsg.text);
		return;
	}
	check->mount_port = port;
	send_mnt(check);
}

static void
on_mountd_reply(struct probe_conn *mountd, struct reply *reply, int64_t sent_at)
{
	struct export_check *check = CONTAINER_OF(mountd, struct export_check, mountd);
	const struct proc *proc = mountd->call.proc;
	struct errmsg errmsg;

	(void)sent_at;
	if (proc->id == PROC_GETPORT) {
		handle_getport_reply(check, reply);
	} else if (proc->id == PROC_MNT && (reply->rpc.result == RPC_RESULT_SUCCESS ||
					    reply->rpc.result == RPC_RESULT_AUTH_ERROR)) {
		handle_mnt_reply(check, reply);
	} else if (proc->id == PROC_MNT) {
		on_mountd_failure(mountd, PROBE_FAILED,
				  probe_conn_describe_error(proc, reply, &errmsg));
	} else {
		if (reply->rpc.result == RPC_RESULT_SUCCESS)
			export_index_init(&check->exports, &reply->results.exports);
		try_next_candidate(check);
	}
}

void
export_check_init(struct export_check *check, struct event_base *base)
{
	*check = (struct export_check){
		.mountd = { .base = base,
			    .on_reply = on_mountd_reply,
			    .on_failure = on_mountd_failure },
	};
}

/*
 * A known export does without mountd if it would have to wait for an rpcbind that has just failed
 * to answer the prober, or if the checks ahead of it are stuck.
 */
static void
begin_when_possible(struct export_check *check, int64_t now)
{
	struct link_monitor *monitor = check->user->monitor;
	const struct prober *prober = &monitor->prober;
	int64_t timeout = check->config->link_timeout;
	bool asks_port = check->config->mount_port == CONFIG_AUTO;
	bool has_turn = monitor->mountd_conns < MAX_MOUNTD_CONNS, skips_mountd;

	if (prober->step != PROBER_PROBING)
		return;
	if (check->waiting_since == 0)
		check->waiting_since = now;
	skips_mountd =
		check->expected != NULL &&
		(check->spares_mountd || now - check->waiting_since >= timeout ||
		 (asks_port && prober->rpcbind_hangs && now - prober->connected_at < timeout));
	if (!has_turn && !skips_mountd)
		return;
	check->began_at = now;
	check->refusal.text[0] = check->identity.path[0] = '\0';
	check->candidates = 0;
	if (skips_mountd) {
		go_on_without_mountd(check, PROBE_UNANSWERED, "");
		return;
	}
	check->step = CHECK_MOUNTING;
	check->turn = monitor;
	monitor->mountd_conns++;
	if (asks_port) {
		probe_conn_ask_port(&check->mountd, prober->endpoints, MOUNT_PROGRAM);
	} else {
		check->mount_port = (uint16_t)check->config->mount_port;
		send_mnt(check);
	}
}

static void
check_getattr_deadline(struct export_check *check, int64_t now)
{
	struct nas_conn *conn = prober_of(check)->pconn.conn;
	int64_t timeout = check->config->link_timeout, oldest = nas_conn_waiting_since(conn);
	struct errmsg errmsg;

	if (oldest != 0 && now - oldest >= MAX_QUERY_AGE)
		nas_conn_abort(conn, "the NAS has dropped a call");
	else if (probe_conn_is_overdue(&check->mountd, now - check->query->sent_at, timeout))
		fail_check(check, PROBE_UNANSWERED,
			   errmsg_set(&errmsg, "no reply for %g s", clock_seconds(timeout)));
}

void
export_check_tick(struct export_check *check, int64_t now)
{
	if (check->step == CHECK_IDLE && now >= check->retry_at)
		export_check_restart(check, now);
	if (check->step == CHECK_WAITING)
		begin_when_possible(check, now);
	else if (check->step == CHECK_MOUNTING)
		probe_conn_check_deadline(&check->mountd, check->config->link_timeout, now);
	else if (check->step == CHECK_GETATTR && check->query == NULL)
		send_query(check);
	else if (check->step == CHECK_GETATTR)
		check_getattr_deadline(check, now);
}
