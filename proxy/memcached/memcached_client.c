#include "proxy/memcached/memcached_client.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached_conn.h"

#define CLEANUP_INTERVAL (5 * SECOND)

struct memcached_client_conn {
	LIST_ENTRY(memcached_client_conn) entry;
	struct memcached_client *client;
	struct memcached_node *node;
	unsigned generation;
	struct kv_conn *transport;
};

struct memcached_call {
	struct kv_request request;
	struct memcached_client_conn *conn;
	memcached_callback *done; /* NULL once it has been called */
	void *context;
	char bytes[];
};

struct memcached_client {
	struct memcached *memcached;
	struct event_base *base;
	LIST_HEAD(, memcached_client_conn) conns;
	struct memcached_client_conn *current[MEMCACHED_MAX_NODES]; /* indexed by node */
	struct event *cleanup_timer;
	size_t queued_bytes;
	bool stopped;
};

static bool
is_usable(const struct memcached_client_conn *conn)
{
	return !kv_conn_has_failed(conn->transport) && conn->generation == conn->node->generation;
}

/* Frees the idle connections that have failed or belong to an earlier generation of their node. */
static void
close_stale_conns(evutil_socket_t fd, short what, void *argument)
{
	struct memcached_client *client = argument;
	struct memcached_client_conn *conn, *next;

	(void)fd, (void)what;
	for (conn = LIST_FIRST(&client->conns); conn != NULL; conn = next) {
		next = LIST_NEXT(conn, entry);
		if (!client->stopped && (is_usable(conn) || !kv_conn_is_idle(conn->transport)))
			continue;
		LIST_REMOVE(conn, entry);
		if (client->current[conn->node->index] == conn)
			client->current[conn->node->index] = NULL;
		kv_conn_free(conn->transport);
		free(conn);
	}
}

/* memcached may close an idle connection, which does not count as a failure of the node. */
static void
on_conn_failed(void *context, enum kv_state state, const char *errmsg, bool busy)
{
	struct memcached_client_conn *conn = context;

	if (busy || state != KV_DOWN)
		memcached_node_report_failure(conn->client->memcached, conn->node, conn->generation,
					      state, errmsg);
	event_active(conn->client->cleanup_timer, EV_TIMEOUT, 0);
}

/* Returns NULL if `node` cannot take a command now. */
static struct kv_conn *
pick_conn(struct memcached_client *client, struct memcached_node *node)
{
	struct memcached_client_conn *conn = client->current[node->index];
	struct memcached *memcached = client->memcached;
	struct memcached_node_info info;

	if (conn != NULL && is_usable(conn))
		return kv_conn_is_behind(conn->transport) ? NULL : conn->transport;
	info = memcached_node_info(memcached, node);
	if (kv_health_has_failed(&info.health))
		return NULL;
	conn = client->current[node->index] = NEW(struct memcached_client_conn);
	conn->client = client;
	conn->node = node;
	conn->generation = info.generation;
	conn->transport = memcached_conn_new(client->base, &info.address, &memcached->timeout,
					     on_conn_failed, conn);
	LIST_INSERT_HEAD(&client->conns, conn, entry);
	return conn->transport;
}

static void
run_callback(struct memcached_call *call, const struct memcached_reply *reply)
{
	memcached_callback *done = call->done;

	call->done = NULL;
	if (done == NULL)
		return;
	call->conn->client->memcached->unanswered += reply == NULL;
	done(call->context, reply);
}

static void
on_reply(struct kv_request *request, const void *argument)
{
	struct memcached_call *call = CONTAINER_OF(request, struct memcached_call, request);
	struct memcached_client *client = call->conn->client;
	const struct memcached_reply *reply = argument;

	if (reply != NULL && memcached_reply_continues(reply)) {
		/* The request is still queued, so it comes here again with NULL. */
		kv_conn_fail(call->conn->transport, KV_DOWN, "its reply does not fit the command");
		return;
	}
	if (reply != NULL && memcached_reply_is_error(reply)) {
		client->memcached->errors++;
		log_ratelimited("memcached has refused a command: %s", ESCAPED(reply->line));
	}
	client->queued_bytes -= sizeof(*call) + request->size;
	run_callback(call, reply);
	free(call);
}

/* Reports the timeout to the caller. The call stays queued so that later replies still match. */
static void
on_overdue(struct kv_request *request)
{
	run_callback(CONTAINER_OF(request, struct memcached_call, request), NULL);
}

bool
memcached_send(struct memcached_client *client, struct memcached_node *node,
	       const struct memcached_command *command, memcached_callback *done, void *context)
{
	size_t length = strlen(command->line);
	size_t size = length + 2 + (command->value != NULL ? command->size + 2 : 0);
	struct memcached_call *call;
	struct kv_conn *transport;
	char *end;

	if (client->stopped || node == NULL || !kv_queue_has_room(client->queued_bytes, size) ||
	    (transport = pick_conn(client, node)) == NULL) {
		client->memcached->skipped++;
		return false;
	}
	call = must(malloc(sizeof(*call) + size));
	*call = (struct memcached_call){ { .bytes = call->bytes,
					   .size = size,
					   .on_reply = on_reply,
					   .on_overdue = on_overdue },
					 client->current[node->index],
					 done,
					 context };
	end = mempcpy(mempcpy(call->bytes, command->line, length), "\r\n", 2);
	if (command->value != NULL) {
		mempcpy(mempcpy(end, command->value, command->size), "\r\n", 2);
		memcached_node_count_sent(client->memcached, node, command->size);
	}
	client->queued_bytes += sizeof(*call) + size;
	client->memcached->commands++;
	kv_conn_send(transport, &call->request);
	return true;
}

struct memcached_client *
memcached_client_new(struct memcached *memcached, struct event_base *base)
{
	struct memcached_client *client = NEW(struct memcached_client);
	struct timeval interval = clock_timeval(CLEANUP_INTERVAL);

	client->memcached = memcached;
	client->base = base;
	client->cleanup_timer = must(event_new(base, -1, EV_PERSIST, close_stale_conns, client));
	event_add(client->cleanup_timer, &interval);
	return client;
}

void
memcached_client_stop(struct memcached_client *client)
{
	if (client->stopped)
		return;
	client->stopped = true;
	close_stale_conns(-1, 0, client);
	event_free(client->cleanup_timer);
}

void
memcached_client_free(struct memcached_client *client)
{
	memcached_client_stop(client);
	free(client);
}
