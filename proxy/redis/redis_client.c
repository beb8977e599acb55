#include "proxy/redis/redis_client.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/redis/redis_node.h"

/* This allows a few keys with an `extra_timeout` to be busy at once for each export. */
#define MAX_DEDICATED_CONNS (4 * CONFIG_MAX_EXPORTS)

#define NO_KEY_HASH 0
#define MAX_REDIRECTS 8

/*
 * A connection of one client to one node. A shared connection pipelines all ordinary commands. A
 * dedicated connection carries the commands with an `extra_timeout` for one key at a time.
 */
struct redis_client_conn {
	LIST_ENTRY(redis_client_conn) entry;
	struct redis_client *client;
	struct redis_node *node;
	unsigned generation;
	struct kv_conn *transport;
	uint64_t key_hash;
	bool dedicated, failed;
};

/* A command from redis_send() until its final reply, across redirects and retries. */
struct redis_call {
	struct kv_request request;
	struct redis_client *client;
	struct redis_client_conn *conn; /* the connection that it was last sent on */
	unsigned slot, redirects;
	uint64_t key_hash;    /* NO_KEY_HASH unless it has an extra timeout */
	redis_callback *done; /* NULL once it has been called */
	void *context;
};

struct redis_client {
	struct redis *redis;
	struct event_base *base;
	LIST_HEAD(, redis_client_conn) conns;
	struct redis_client_conn *shared[REDIS_MAX_NODES]; /* indexed by node */
	unsigned dedicated_count;
	TAILQ_HEAD(redis_request_queue, kv_request) retry_queue; /* resent on the next tick */
	struct event *retry_timer, *cleanup_timer;
	size_t queued_bytes;
	bool stopped;
};

static void
run_callback(struct redis_call *call, const redisReply *reply)
{
	redis_callback *done = call->done;

	call->done = NULL;
	if (done == NULL)
		return;
	if (reply == NULL)
		call->client->redis->unanswered++;
	done(call->context, reply);
}

static void
finish_call(struct redis_call *call, const redisReply *reply)
{
	call->client->queued_bytes -= sizeof(*call) + call->request.size;
	redis_request_clear(&call->request);
	run_callback(call, reply);
	free(call);
}

static bool
is_current(const struct redis_client_conn *conn)
{
	return !conn->failed && conn->generation == conn->node->generation;
}

/* Frees the idle connections that have failed or belong to an earlier generation of their node. */
static void
close_stale_conns(evutil_socket_t fd, short what, void *argument)
{
	struct redis_client *client = argument;

	(void)fd, (void)what;
	for (struct redis_client_conn *conn = LIST_FIRST(&client->conns), *next; conn != NULL;
	     conn = next) {
		next = LIST_NEXT(conn, entry);
		if (!client->stopped && (is_current(conn) || !kv_conn_is_idle(conn->transport)))
			continue;
		LIST_REMOVE(conn, entry);
		if (client->shared[conn->node->index] == conn)
			client->shared[conn->node->index] = NULL;
		client->dedicated_count -= conn->dedicated;
		kv_conn_free(conn->transport);
		free(conn);
	}
}

/* Redis may close an idle connection at any time, which does not count as a failure of the node. */
static void
on_conn_failed(void *context, enum kv_state state, const char *errmsg, bool busy)
{
	struct redis_client_conn *conn = context;

	conn->failed = true;
	if (busy || state != KV_DOWN)
		redis_node_report_failure(conn->client->redis, conn->node, conn->generation, state,
					  errmsg);
	event_active(conn->client->cleanup_timer, EV_TIMEOUT, 0);
}

static struct redis_client_conn *
open_conn(struct redis_client *client, struct redis_node *node, bool dedicated)
{
	struct redis_node_info info = redis_node_info(client->redis, node);
	struct redis_client_conn *conn;

	if (info.health.state != KV_UP)
		return NULL;
	conn = NEW(struct redis_client_conn);
	*conn = (struct redis_client_conn){ .client = client,
					    .node = node,
					    .generation = info.generation,
					    .dedicated = dedicated };
	conn->transport = redis_conn_new(client->base, &client->redis->options, &info.address,
					 info.endpoint.host, on_conn_failed, conn);
	LIST_INSERT_HEAD(&client->conns, conn, entry);
	client->dedicated_count += dedicated;
	return conn;
}

/*
 * A command with an extra timeout may block, so a dedicated connection serves only one key while it
 * is busy. An idle connection is reassigned to the new key.
 */
static struct redis_client_conn *
pick_dedicated_conn(struct redis_client *client, struct redis_node *node, uint64_t key_hash)
{
	struct redis_client_conn *conn, *idle = NULL;

	LIST_FOREACH(conn, &client->conns, entry) {
		if (!conn->dedicated || conn->node != node || !is_current(conn))
			continue;
		if (conn->key_hash == key_hash)
			return conn;
		if (kv_conn_is_idle(conn->transport))
			idle = conn;
	}
	if (idle == NULL && client->dedicated_count < MAX_DEDICATED_CONNS)
		idle = open_conn(client, node, true);
	if (idle != NULL)
		idle->key_hash = key_hash;
	return idle;
}

/* Returns NULL if `node` cannot take a command now. */
static struct redis_client_conn *
pick_conn(struct redis_client *client, struct redis_node *node, uint64_t key_hash)
{
	struct redis_client_conn *conn;

	if (client->stopped || node == NULL || !node->in_use)
		return NULL;
	if (key_hash != NO_KEY_HASH)
		return pick_dedicated_conn(client, node, key_hash);
	conn = client->shared[node->index];
	if (conn == NULL || !is_current(conn))
		conn = client->shared[node->index] = open_conn(client, node, false);
	return conn != NULL && !kv_conn_is_behind(conn->transport) ? conn : NULL;
}

static void
send_call(struct redis_client_conn *conn, struct redis_call *call)
{
	call->conn = conn;
	redis_node_count_sent(conn->client->redis, conn->node, call->request.size);
	kv_conn_send(conn->transport, &call->request);
}

/* Queues `call` to be sent again on the next tick, or fails it once it has used up the timeout. */
static void
retry_later(struct redis_call *call)
{
	struct redis_client *client = call->client;
	struct timeval tick = clock_timeval(client->redis->options.timeout / KV_TICKS_PER_TIMEOUT);

	if (++call->request.age_ticks > KV_TICKS_PER_TIMEOUT) {
		finish_call(call, NULL);
		return;
	}
	TAILQ_INSERT_TAIL(&client->retry_queue, &call->request, entry);
	if (!evtimer_pending(client->retry_timer, NULL))
		evtimer_add(client->retry_timer, &tick);
}

/*
 * Returns the connection on which to resend `call` to `node`. If there is none, returns NULL after
 * queuing the call for a retry or failing it.
 */
static struct redis_client_conn *
reroute(struct redis_call *call, struct redis_node *node)
{
	struct redis_client *client = call->client;
	struct redis_client_conn *conn = pick_conn(client, node, call->key_hash);

	if (conn != NULL)
		return conn;
	if (!client->stopped && node != NULL &&
	    redis_node_info(client->redis, node).health.state == KV_CONNECTING)
		retry_later(call);
	else
		finish_call(call, NULL);
	return NULL;
}

static void
retry_calls(evutil_socket_t fd, short what, void *argument)
{
	struct redis_client *client = argument;
	struct redis_request_queue due = TAILQ_HEAD_INITIALIZER(due);

	(void)fd, (void)what;
	TAILQ_CONCAT(&due, &client->retry_queue, entry);
	for (struct kv_request *request = TAILQ_FIRST(&due), *next; request != NULL;
	     request = next) {
		struct redis_call *call = CONTAINER_OF(request, struct redis_call, request);
		struct redis_client_conn *conn;

		next = TAILQ_NEXT(request, entry);
		if ((conn = reroute(call, client->redis->slot_owners[call->slot])) != NULL)
			send_call(conn, call);
	}
}

static struct redis_call *call_new(struct redis_client *client,
				   const struct redis_command *command);

/* Handles MOVED, which changes the slot's owner, or ASK, which applies to this call only. */
static void
follow_redirect(struct redis_call *call, const redisReply *reply, bool moved)
{
	struct redis *redis = call->client->redis;
	struct redis_node_info sender = redis_node_info(redis, call->conn->node);
	struct redis_node *node = NULL;
	struct config_endpoint target;
	struct redis_client_conn *conn;

	redis->redirects++;
	if (redis_reply_parse_redirect(reply, &sender.endpoint, &target))
		node = redis_node_get(redis, &target, true);
	if (node != NULL && moved) {
		redis->slot_owners[call->slot] = node;
		redis->map_is_stale = true;
	}
	if (node != NULL && !node->in_use)
		redis_node_wake_monitor(redis);
	if (++call->redirects > MAX_REDIRECTS ||
	    call->request.age_ticks > 2 * KV_TICKS_PER_TIMEOUT) {
		finish_call(call, NULL);
	} else if ((conn = reroute(call, node)) != NULL) {
		if (!moved) {
			struct redis_command asking = REDIS_COMMAND(NULL, "ASKING");
			struct redis_call *asking_call = call_new(call->client, &asking);

			asking_call->redirects = MAX_REDIRECTS;
			asking_call->slot = call->slot;
			send_call(conn, asking_call);
		}
		send_call(conn, call);
	}
}

static bool
is_any_error(const redisReply *reply, const char *const *codes)
{
	while (*codes != NULL && !redis_reply_is_error(reply, *codes))
		codes++;
	return *codes != NULL;
}

/* Updates the node's state and the status warnings from an error that is passed to the caller. */
static void
handle_error_reply(const struct redis_client_conn *conn, const redisReply *reply)
{
	static const char *const unfit[] = { "CLUSTERDOWN", "LOADING",  "BUSY",
					     "MASTERDOWN",  "READONLY", NULL };
	static const char *const forbidden[] = { "NOPERM", "MISCONF", "NOREPLICAS", NULL };
	struct redis *redis = conn->client->redis;
	struct errmsg errmsg;

	redis->errors++;
	if (redis_reply_is_error(reply, "OOM")) {
		conn->node->oom_at = clock_now();
	} else if (is_any_error(reply, unfit)) {
		redis->map_is_stale = true;
		redis_node_report_failure(
			redis, conn->node, conn->generation, KV_UNFIT,
			errmsg_set(&errmsg, "it says \"%s\"", ESCAPED(reply->str)));
	} else if (is_any_error(reply, forbidden) ||
		   strstr(reply->str, "unknown command") != NULL) {
		pthread_mutex_lock(&redis->lock);
		errmsg_set(&redis->command_error, "%s", ESCAPED(reply->str));
		redis->command_error_at = clock_now();
		pthread_mutex_unlock(&redis->lock);
	}
}

static void
on_reply(struct kv_request *request, const void *argument)
{
	struct redis_call *call = CONTAINER_OF(request, struct redis_call, request);
	const redisReply *reply = argument;

	if (reply == NULL || reply->type != REDIS_REPLY_ERROR) {
		finish_call(call, reply);
	} else if (redis_reply_is_error(reply, "MOVED") || redis_reply_is_error(reply, "ASK")) {
		follow_redirect(call, reply, redis_reply_is_error(reply, "MOVED"));
	} else if (redis_reply_is_error(reply, "TRYAGAIN")) {
		retry_later(call);
	} else {
		handle_error_reply(call->conn, reply);
		finish_call(call, reply);
	}
}

/* Reports the timeout to the caller. The call stays queued so that later replies still match. */
static void
on_overdue(struct kv_request *request)
{
	run_callback(CONTAINER_OF(request, struct redis_call, request), NULL);
}

static struct redis_call *
call_new(struct redis_client *client, const struct redis_command *command)
{
	struct redis_call *call = NEW(struct redis_call);

	call->client = client;
	call->request.on_reply = on_reply;
	call->request.on_overdue = on_overdue;
	redis_request_format(&call->request, command);
	client->queued_bytes += sizeof(*call) + call->request.size;
	return call;
}

static bool
has_room(const struct redis_client *client, const struct redis_command *command)
{
	size_t size = 0;

	for (size_t i = 0; i < command->arg_count; i++)
		size += command->args[i].iov_len;
	return kv_queue_has_room(client->queued_bytes, size);
}

bool
redis_send(struct redis_client *client, const struct redis_command *command, redis_callback *done,
	   void *context)
{
	struct redis *redis = client->redis;
	unsigned slot = redis_key_slot(command->key);
	uint64_t key_hash = command->extra_timeout > 0
				    ? XXH3_64bits(command->key, strlen(command->key)) | 1
				    : NO_KEY_HASH;
	struct redis_call *call;
	struct redis_client_conn *conn;

	if (!has_room(client, command) ||
	    (conn = pick_conn(client, redis->slot_owners[slot], key_hash)) == NULL) {
		redis->skipped++;
		return false;
	}
	call = call_new(client, command);
	call->request.extra_timeout = command->extra_timeout;
	call->slot = slot;
	call->key_hash = key_hash;
	call->done = done;
	call->context = context;
	redis->commands++;
	send_call(conn, call);
	return true;
}

struct redis_client *
redis_client_new(struct redis *redis, struct event_base *base)
{
	static const struct timeval interval = { .tv_sec = 5 };
	struct redis_client *client = NEW(struct redis_client);

	client->redis = redis;
	client->base = base;
	TAILQ_INIT(&client->retry_queue);
	client->retry_timer = must(evtimer_new(base, retry_calls, client));
	client->cleanup_timer = must(event_new(base, -1, EV_PERSIST, close_stale_conns, client));
	event_add(client->cleanup_timer, &interval);
	return client;
}

void
redis_client_stop(struct redis_client *client)
{
	if (client->stopped)
		return;
	client->stopped = true;
	close_stale_conns(-1, 0, client);
	retry_calls(-1, 0, client);
	event_free(client->retry_timer);
	event_free(client->cleanup_timer);
}

void
redis_client_free(struct redis_client *client)
{
	redis_client_stop(client);
	free(client);
}
