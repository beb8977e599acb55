#include "proxy/link/mountd.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

struct mountd {
	struct event_base *base;
	struct link *link;
	struct mountd_options options;
	mountd_callback *done;
	void *context;

	struct event *timer;
	struct nas_conn *conn; /* NULL while disconnected */
	bool at_rpcbind;       /* `conn` leads to rpcbind, not to mountd */
	_Atomic int64_t last_rx_at;
	struct errmsg errmsg;

	struct call call, getport;
	char path[MNTPATHLEN + 1];
	struct rpc_task task;
	int64_t sent_at; /* 0 while no call is in flight */
};

static void
disconnect(struct mountd *mountd)
{
	struct nas_conn *conn = mountd->conn;

	mountd->conn = NULL;
	mountd->sent_at = 0;
	evtimer_del(mountd->timer);
	if (conn != NULL)
		nas_conn_close(conn);
}

static void
set_timer(struct mountd *mountd, int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);

	evtimer_add(mountd->timer, &timeout);
}

static void on_task_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply);

/* If the connection could not be opened, on_timer() reports that later from the event loop. */
static void
send_call(struct mountd *mountd)
{
	if (mountd->conn == NULL) {
		set_timer(mountd, 0);
		return;
	}
	mountd->task =
		(struct rpc_task){ .call = mountd->at_rpcbind ? &mountd->getport : &mountd->call,
				   .xid = rpc_task_new_xid(),
				   .done = on_task_done };
	mountd->sent_at = clock_now();
	set_timer(mountd, mountd->options.timeout);
	nas_conn_send(mountd->conn, &mountd->task);
}

static void
on_conn_error(void *context, struct nas_conn *conn, const char *reason)
{
	struct mountd *mountd = context;

	(void)conn;
	mountd->conn = NULL;
	errmsg_set(&mountd->errmsg, "%s", reason);
}

static void
connect_and_send(struct mountd *mountd, uint16_t port, bool to_rpcbind)
{
	struct nas_conn_owner owner = { on_conn_error, mountd, &mountd->last_rx_at };
	struct endpoints endpoints = link_endpoints(mountd->link);

	disconnect(mountd);
	address_set_port(&endpoints.server, port);
	mountd->at_rpcbind = to_rpcbind;
	mountd->conn = nas_conn_open(mountd->base, &endpoints, owner, &mountd->errmsg);
	send_call(mountd);
}

/* Reports a failure. If it was rpcbind that failed, first tries mountd's last known port. */
static void
fail_call(struct mountd *mountd)
{
	struct errmsg errmsg = mountd->errmsg;
	uint16_t known_port = mountd->link->mount_port;

	disconnect(mountd);
	if (mountd->at_rpcbind && known_port != 0)
		connect_and_send(mountd, known_port, false);
	else
		mountd->done(mountd->context, NULL, errmsg.text);
}

static void
handle_getport_reply(struct mountd *mountd, const struct reply *reply)
{
	uint32_t port = reply->rpc.result == RPC_RESULT_SUCCESS ? reply->results.port : 0;

	if (port == 0 || port > UINT16_MAX) {
		errmsg_set(&mountd->errmsg, "the NAS's rpcbind lists no MOUNT version 3 over TCP");
		fail_call(mountd);
	} else {
		mountd->link->mount_port = (uint16_t)port;
		connect_and_send(mountd, (uint16_t)port, false);
	}
}

static void
on_task_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct mountd *mountd = CONTAINER_OF(task, struct mountd, task);

	if (outcome != OUTCOME_REPLIED) {
		if (mountd->sent_at != 0) {
			disconnect(mountd);
			set_timer(mountd, 0);
		}
		return;
	}
	mountd->sent_at = 0;
	evtimer_del(mountd->timer);
	if (mountd->at_rpcbind) {
		handle_getport_reply(mountd, reply);
	} else if (reply->rpc.result == RPC_RESULT_PROG_UNAVAIL ||
		   reply->rpc.result == RPC_RESULT_PROG_MISMATCH) {
		/* A NAS gives these errors while it is starting or stopping. */
		errmsg_set(&mountd->errmsg, "the NAS does not serve MOUNT version 3 at its port");
		fail_call(mountd);
	} else {
		mountd->done(mountd->context, reply, NULL);
	}
	reply_clear(reply);
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct mountd *mountd = argument;
	int64_t waited = clock_now() - mountd->sent_at;

	(void)fd, (void)what;
	if (mountd->conn == NULL) {
		fail_call(mountd);
	} else if (!mountd->at_rpcbind && waited < mountd->options.reply_timeout &&
		   nas_conn_connected(mountd->conn) &&
		   !nas_conn_tcp_stats(mountd->conn).unacknowledged) {
		set_timer(mountd,
			  MIN(mountd->options.timeout, mountd->options.reply_timeout - waited));
	} else {
		errmsg_set(&mountd->errmsg, "no reply from %s for %.1f s",
			   mountd->at_rpcbind ? "rpcbind" : "mountd", clock_seconds(waited));
		fail_call(mountd);
	}
}

struct mountd *
mountd_open(struct event_base *base, struct link *link, struct mountd_options options,
	    mountd_callback *done, void *context)
{
	struct mountd *mountd = NEW(struct mountd);

	*mountd = (struct mountd){
		.base = base, .link = link, .options = options, .done = done, .context = context
	};
	mountd->timer = must(evtimer_new(base, on_timer, mountd));
	credential_init_root(&mountd->call.caller);
	mountd->getport =
		(struct call){ .proc = &procs[PROC_GETPORT],
			       .args.getport = { MOUNT_PROGRAM, MOUNT_V3, IPPROTO_TCP, 0 },
			       .caller = mountd->call.caller };
	return mountd;
}

void
mountd_close(struct mountd *mountd)
{
	disconnect(mountd);
	event_free(mountd->timer);
	free(mountd);
}

static void
start_call(struct mountd *mountd, unsigned proc)
{
	mountd->call.proc = &procs[proc];
	if (mountd->conn != NULL)
		send_call(mountd);
	else if (mountd->options.port != CONFIG_AUTO)
		connect_and_send(mountd, (uint16_t)mountd->options.port, false);
	else
		connect_and_send(mountd, PMAP_PORT, true);
}

void
mountd_mount(struct mountd *mountd, const char *path)
{
	snprintf(mountd->path, sizeof(mountd->path), "%s", path);
	mountd->call.args.mnt = mountd->path;
	start_call(mountd, PROC_MNT);
}

void
mountd_list_exports(struct mountd *mountd)
{
	start_call(mountd, PROC_EXPORT);
}

/* See RFC 1813 section 5.2.1. Linux treats an empty list, or AUTH_NONE, as allowing any flavor. */
bool
mountd_allows_auth_sys(const mountres3_ok *mount)
{
	const int *flavors = mount->auth_flavors.auth_flavors_val;
	size_t count = mount->auth_flavors.auth_flavors_len;

	for (size_t i = 0; i < count; i++)
		if (flavors[i] == AUTH_UNIX || flavors[i] == AUTH_NONE)
			return true;
	return count == 0;
}

mountstat3
mountd_status(const struct reply *reply)
{
	const mountres3 *result = &reply->results.mnt;

	if (reply->rpc.result != RPC_RESULT_SUCCESS)
		return reply->rpc.result == RPC_RESULT_AUTH_ERROR ? MNT3ERR_ACCES
								  : MNT3ERR_SERVERFAULT;
	if (result->fhs_status != MNT3_OK)
		return result->fhs_status;
	if (result->mountres3_u.mountinfo.fhandle.fhandle3_len == 0)
		return MNT3ERR_SERVERFAULT;
	return mountd_allows_auth_sys(&result->mountres3_u.mountinfo) ? MNT3_OK : MNT3ERR_ACCES;
}

struct handle
mountd_handle(const struct reply *reply)
{
	const fhandle3 *given = &reply->results.mnt.mountres3_u.mountinfo.fhandle;
	struct handle handle;

	handle_set(&handle, &(nfs_fh3){ { given->fhandle3_len, given->fhandle3_val } });
	return handle;
}
