#include "proxy/link/export_check.h"

#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/link/mountd.h"

/*
 * When a link comes up, all its exports are checked, but only this many open connections at once.
 */
#define MAX_CHECKS 8

/* A search that finds no reference is repeated after this long, and more for each export tried. */
#define SEARCH_INTERVAL (30 * SECOND)
#define SEARCH_INTERVAL_PER_CANDIDATE (250 * MILLISECOND)

static struct link_monitor *
monitor_of(const struct export_check *check)
{
	return check->query.user->monitor;
}

static struct prober *
prober_of(const struct export_check *check)
{
	return &monitor_of(check)->prober;
}

static void
end_check(struct export_check *check, enum check_step step)
{
	probe_conn_close(&check->mountd);
	root_query_cancel(&check->query);
	export_index_clear(&check->exports);
	if (check->turn != NULL)
		check->turn->checks--;
	check->turn = NULL;
	check->step = step;
}

static void
request_check(struct export_check *check, enum check_kind kind, int64_t requested_at)
{
	end_check(check, CHECK_WAITING);
	check->kind = kind;
	check->requested_at = requested_at;
	check->began_at = kind == CHECK_FULL ? clock_now() : check->checked_at;
}

void
export_check_stop(struct export_check *check, int64_t now)
{
	check->passed = false;
	if (check->step == CHECK_IDLE)
		return;
	end_check(check, CHECK_IDLE);
	check->retry_at = now + probe_conn_back_off(&check->backoff);
}

void
export_check_restart(struct export_check *check, int64_t now)
{
	request_check(check, CHECK_FULL, now);
}

void
export_check_reconnect(struct export_check *check, int64_t now)
{
	if (check->step != CHECK_IDLE)
		request_check(check, check->passed ? CHECK_CONFIRM : CHECK_FULL, now);
}

void
export_check_probe_root(struct export_check *check, int64_t now)
{
	request_check(check, CHECK_PROBE, now);
}

void
export_check_reset_backoff(struct export_check *check)
{
	check->backoff = check->mountd.reply_timeout = check->query.own.reply_timeout = 0;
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
	end_check(check, CHECK_DONE);
	check->checked_at = check->began_at;
	check->passed = false;
	check->on_result(check, result, check->refusal.text);
}

static bool
prober_conn_is_new(const struct export_check *check)
{
	return prober_of(check)->connected_at >= check->requested_at;
}

static void
send_getattr(struct export_check *check)
{
	probe_conn_close(&check->mountd);
	check->step = CHECK_GETATTR;
	root_query_send(&check->query, &check->identity.handle, !prober_conn_is_new(check));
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
	check->source = FROM_EXPECTED;
	send_getattr(check);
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
	int64_t now = clock_now();

	check->source = FROM_CANDIDATE;
	if (index < count)
		path = path_below(listed[index], prefix);
	else if (index == count && check->wanted[0] != '\0')
		path = check->wanted;
	if (path != NULL) {
		snprintf(check->identity.path, sizeof(check->identity.path), "%s", path);
		send_mnt(check);
		return;
	}
	if (now >= check->list_after)
		check->list_after =
			now + SEARCH_INTERVAL + (int64_t)count * SEARCH_INTERVAL_PER_CANDIDATE;
	go_on_without_mountd(check, PROBE_REFUSED, check->refusal.text);
}

static void
try_next_reference(struct export_check *check)
{
	if (check->source == FROM_OWN_PATH && check->expected != NULL) {
		check->source = FROM_KNOWN_REFERENCE;
		check->refusal.text[0] = '\0';
		memcpy(check->identity.path, check->expected->path, sizeof(check->identity.path));
		send_mnt(check);
	} else if (check->source != FROM_CANDIDATE && clock_now() >= check->list_after) {
		send_to_mountd(check, PROC_EXPORT);
	} else {
		try_next_candidate(check);
	}
}

static void
on_mountd_failure(struct probe_conn *mountd, enum probe_result result, const char *reason)
{
	struct export_check *check = CONTAINER_OF(mountd, struct export_check, mountd);

	/* The list may just be too long to receive. */
	if (result == PROBE_LOST && mountd->call.proc->id == PROC_EXPORT)
		try_next_candidate(check);
	else if (check->refusal.text[0] != '\0')
		go_on_without_mountd(check, PROBE_REFUSED, check->refusal.text);
	else
		go_on_without_mountd(check, result == PROBE_UNANSWERED ? result : PROBE_FAILED,
				     reason);
}

static void
handle_missing_root(struct export_check *check, const char *reason)
{
	if (check->refusal.text[0] == '\0')
		errmsg_set(&check->refusal, "%s", reason);
	if (check->source == FROM_KNOWN_REFERENCE || check->source == FROM_CANDIDATE)
		try_next_reference(check);
	else if (check->expected == NULL)
		fail_check(check, PROBE_REFUSED, reason);
	else
		finish_check(check, PROBE_NO_EXPORT);
}

/* `reply` is NULL if there was none. */
static void
handle_known_root(struct export_check *check, struct reply *reply)
{
	const fattr3 *root = reply != NULL ? reply_attributes(reply, &procs[NFS3_GETATTR]) : NULL;
	bool is_same = identity_has_attributes(&check->identity, root);

	if (check->kind == CHECK_PROBE && (is_same || check->query.unanswered)) {
		end_check(check, CHECK_DONE);
		return;
	}
	if (is_same)
		finish_check(check, PROBE_OK);
	if (!is_same || (check->step == CHECK_DONE && prober_conn_is_new(check) &&
			 !shared_link_is_limited(&monitor_of(check)->shared)))
		request_check(check, CHECK_FULL, check->requested_at);
}

static void
on_query_done(struct root_query *query, struct reply *reply, enum probe_result result,
	      const char *reason)
{
	struct export_check *check = CONTAINER_OF(query, struct export_check, query);
	const struct proc *getattr = &procs[NFS3_GETATTR];
	const fattr3 *root = reply != NULL ? reply_attributes(reply, getattr) : NULL;
	struct errmsg errmsg;

	if (check->kind != CHECK_FULL) {
		handle_known_root(check, reply);
	} else if (root != NULL) {
		check->identity.fsid = root->fsid;
		check->identity.fileid = root->fileid;
		if (check->source != FROM_EXPECTED)
			check->refusal.text[0] = '\0';
		finish_check(check, PROBE_OK);
	} else if (check->source == FROM_CANDIDATE) {
		try_next_candidate(check);
	} else if (reply == NULL) {
		fail_check(check, result, reason);
	} else {
		if (reply->rpc.result != RPC_RESULT_SUCCESS)
			probe_conn_describe_error(getattr, reply, &errmsg);
		else
			errmsg_set(&errmsg, "the NAS answers %s for the export's root%s",
				   nfsstat3_to_str(reply_status(reply)),
				   reply_status(reply) == NFS3ERR_ACCES
					   ? tls_peer_access_advice(&prober_of(check)->tls)
					   : "");
		if (reply->rpc.result == RPC_RESULT_AUTH_ERROR ||
		    (reply->rpc.result == RPC_RESULT_SUCCESS && !query->unanswered))
			handle_missing_root(check, errmsg.text);
		else
			fail_check(check, PROBE_FAILED, errmsg.text);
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

/* The other exports below a prefix must not wait for a reference whose file system is offline. */
static bool
handle_is_enough(const struct export_check *check)
{
	nfs_fh3 handle = handle_view(&check->identity.handle);

	return check->source == FROM_KNOWN_REFERENCE && check->query.unanswered &&
	       handle_matches(&check->expected->handle, &handle);
}

static void
handle_mnt_reply(struct export_check *check, const struct reply *reply)
{
	struct errmsg errmsg;

	if (!describe_refusal(check, reply, &errmsg)) {
		check->identity.handle = mountd_handle(reply);
		if (handle_is_enough(check)) {
			check->identity = *check->expected;
			finish_check(check, PROBE_OK);
		} else {
			send_getattr(check);
		}
		return;
	}
	if (check->refusal.text[0] == '\0')
		check->refusal = errmsg;
	if (check->expected == NULL || check->expected->path[0] != '\0')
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
	} else if (proc->id == PROC_EXPORT) {
		if (reply->rpc.result == RPC_RESULT_SUCCESS)
			export_index_init(&check->exports, &reply->results.exports);
		try_next_candidate(check);
	} else if (reply->rpc.result == RPC_RESULT_SUCCESS ||
		   reply->rpc.result == RPC_RESULT_AUTH_ERROR) {
		handle_mnt_reply(check, reply);
	} else {
		on_mountd_failure(mountd, PROBE_FAILED,
				  probe_conn_describe_error(proc, reply, &errmsg));
	}
}

void
export_check_init(struct export_check *check, struct event_base *base, struct link_user *user)
{
	*check = (struct export_check){
		.mountd = { .base = base,
			    .on_reply = on_mountd_reply,
			    .on_failure = on_mountd_failure },
	};
	root_query_init(&check->query, base, user);
	check->query.done = on_query_done;
}

/* A known export does without mountd if its rpcbind has just failed to answer the prober. */
static void
begin_full_check(struct export_check *check, int64_t now)
{
	const struct prober *prober = prober_of(check);
	bool asks_port = check->config->mount_port == CONFIG_AUTO;

	check->began_at = now;
	check->refusal.text[0] = check->identity.path[0] = '\0';
	check->source = FROM_OWN_PATH;
	check->candidates = 0;
	check->step = CHECK_MOUNTING;
	if (check->turn == NULL || (check->expected != NULL && asks_port && prober->rpcbind_hangs &&
				    prober_conn_is_new(check))) {
		go_on_without_mountd(check, PROBE_UNANSWERED, "");
	} else if (asks_port) {
		probe_conn_ask_port(&check->mountd, prober->endpoints, MOUNT_PROGRAM);
	} else {
		check->mount_port = (uint16_t)check->config->mount_port;
		send_mnt(check);
	}
}

/*
 * A GETATTR on the prober's new connection needs no turn. Nor does a known export go on waiting if
 * the checks ahead of it are stuck.
 */
static void
begin_when_possible(struct export_check *check, int64_t now)
{
	struct link_monitor *monitor = monitor_of(check);
	int64_t waited = now - MAX(check->requested_at, monitor->prober.connected_at);

	if (monitor->prober.step != PROBER_PROBING)
		return;
	if (check->kind == CHECK_FULL || !prober_conn_is_new(check)) {
		if (monitor->checks < MAX_CHECKS) {
			check->turn = monitor;
			monitor->checks++;
		} else if (check->expected == NULL || waited < check->config->link_timeout) {
			return;
		}
	}
	if (check->kind == CHECK_FULL) {
		begin_full_check(check, now);
		return;
	}
	if (check->kind == CHECK_CONFIRM)
		check->refusal.text[0] = '\0';
	go_on_without_mountd(check, PROBE_FAILED, "");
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
	else if (check->step == CHECK_GETATTR)
		root_query_tick(&check->query, now);
}
