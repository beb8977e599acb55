#include "proxy/init/rpc_client.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/link/probe_conn.h"

/* A mountd may take seconds to look this host's name up, so it gets longer than TCP does. */
#define CONNECT_TIMEOUT (3 * SECOND)
#define REPLY_TIMEOUT (15 * SECOND)
#define TICK (100 * MILLISECOND)

static void
on_conn_error(void *context, struct nas_conn *conn, const char *reason)
{
	struct rpc_client *client = context;

	(void)conn;
	client->conn = NULL;
	errmsg_set(&client->errmsg, "%s", reason);
}

void
rpc_client_close(struct rpc_client *client)
{
	if (client->conn != NULL)
		nas_conn_close(client->conn);
	client->conn = NULL;
	reply_clear(&client->reply);
}

void
rpc_client_connect(struct rpc_client *client, uint16_t port, const struct tls_peer *tls)
{
	struct nas_conn_owner owner = { on_conn_error, client, &client->last_rx_at };

	rpc_client_close(client);
	address_set_port(&client->endpoints.server, port);
	client->conn = nas_conn_open(client->base, &client->endpoints, owner, &client->errmsg);
	if (client->conn != NULL && tls != NULL && tls->context != NULL)
		nas_conn_enable_tls(client->conn, tls);
}

static void
on_task_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct rpc_client *client = CONTAINER_OF(task, struct rpc_client, task);

	if (outcome != OUTCOME_REPLIED)
		return;
	client->round_trip = clock_now() - task->sent_at;
	reply_move(&client->reply, reply);
}

void
rpc_client_start(struct rpc_client *client, unsigned proc, union proc_args args)
{
	reply_clear(&client->reply);
	if (client->conn == NULL)
		return;
	client->call = (struct call){ .proc = &procs[proc], .args = args };
	credential_init_root(&client->call.caller);
	client->task = (struct rpc_task){ .call = &client->call,
					  .xid = rpc_task_new_xid(),
					  .done = on_task_done };
	nas_conn_send(client->conn, &client->task);
}

static bool
is_busy(const struct rpc_client *client)
{
	return client->conn != NULL && nas_conn_task_count(client->conn) > 0;
}

static void
check_deadline(evutil_socket_t fd, short what, void *argument)
{
	struct rpc_client *client = argument;
	struct errmsg errmsg;
	int64_t timeout;

	(void)fd, (void)what;
	if (!is_busy(client))
		return;
	timeout = nas_conn_connected(client->conn) ? REPLY_TIMEOUT : CONNECT_TIMEOUT;
	if (clock_now() - nas_conn_active_at(client->conn) >= timeout)
		nas_conn_abort(client->conn, errmsg_set(&errmsg, "no reply from port %u for %g s",
							address_port(&client->endpoints.server),
							clock_seconds(timeout)));
}

bool
rpc_client_wait(struct rpc_client *client)
{
	struct event *timer = must(event_new(client->base, -1, EV_PERSIST, check_deadline, client));
	struct timeval tick = clock_timeval(TICK);

	evtimer_add(timer, &tick);
	for (check_deadline(-1, 0, client); is_busy(client);)
		event_base_loop(client->base, EVLOOP_ONCE);
	event_free(timer);

	if (client->reply.rpc.result != RPC_RESULT_SUCCESS) {
		probe_conn_describe_error(client->call.proc, &client->reply, &client->errmsg);
		return false;
	}
	/* A server may close the connection once it has replied. */
	return client->conn != NULL || client->reply.record != NULL;
}

bool
rpc_client_call(struct rpc_client *client, unsigned proc, union proc_args args)
{
	rpc_client_start(client, proc, args);
	return rpc_client_wait(client);
}
