/* One event loop's way to the engine: it picks a command's node, and follows redirects. */

#include "proxy/cluster/engine.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/cluster/nodes.h"
#include "proxy/config/escape.h"

/* Commands are kept until their replies, for a redirect. Values leave room for small ones. */
#define MAX_HELD ((size_t)32 << 20)
#define MAX_HELD_LARGE ((size_t)28 << 20)
#define SMALL_COMMAND 4096

#define MAX_PATIENT_LINES (4 * CONFIG_MAX_EXPORTS)
#define SHARED_LANE 0
#define MAX_HOPS 8

struct line {
	LIST_ENTRY(line) entry;
	struct engine_client *client;
	struct engine_node *node;
	unsigned era;
	struct wire *wire;
	uint64_t lane;
	bool patient, failed;
};

struct command {
	struct wire_order order;
	struct engine_client *client;
	struct line *line; /* while it is on one */
	unsigned slot, hops;
	uint64_t lane;         /* with patience, a hash of its key */
	engine_callback *done; /* NULL once it has been called */
	void *context;
};

struct engine_client {
	struct engine *engine;
	struct event_base *base;
	LIST_HEAD(, line) lines;
	struct line *shared[ENGINE_MAX_NODES]; /* by node, for commands with no patience */
	unsigned patient_lines;
	TAILQ_HEAD(order_queue, wire_order) parked; /* to be sent again in a beat */
	struct event *retry, *sweep;
	size_t held;
	bool stopped;
};

static void
tell(struct command *command, const redisReply *reply)
{
	engine_callback *done = command->done;

	command->done = NULL;
	if (done == NULL)
		return;
	if (reply == NULL)
		command->client->engine->unanswered++;
	done(command->context, reply);
}

static void
finish(struct command *command, const redisReply *reply)
{
	command->client->held -= sizeof(*command) + command->order.size;
	wire_order_clear(&command->order);
	tell(command, reply);
	free(command);
}

static bool
is_current(const struct line *line)
{
	return !line->failed && line->era == line->node->era;
}

static void
on_sweep(evutil_socket_t fd, short what, void *argument)
{
	struct engine_client *client = argument;

	(void)fd, (void)what;
	for (struct line *line = LIST_FIRST(&client->lines), *next; line != NULL; line = next) {
		next = LIST_NEXT(line, entry);
		if (!client->stopped && (is_current(line) || !wire_is_idle(line->wire)))
			continue;
		LIST_REMOVE(line, entry);
		if (client->shared[line->node->index] == line)
			client->shared[line->node->index] = NULL;
		client->patient_lines -= line->patient;
		wire_free(line->wire);
		free(line);
	}
}

/* A node may close a connection that is idle. */
static void
on_failed(void *context, enum trouble trouble, const char *reason, bool busy)
{
	struct line *line = context;

	line->failed = true;
	if (busy || trouble != TROUBLE_DOWN)
		nodes_blame(line->client->engine, line->node, line->era, trouble, reason);
	event_active(line->client->sweep, EV_TIMEOUT, 0);
}

static struct line *
open_line(struct engine_client *client, struct engine_node *node, bool patient)
{
	struct node_state state = nodes_state(client->engine, node);
	struct line *line;

	if (state.trouble != TROUBLE_NONE)
		return NULL;
	line = NEW(struct line);
	*line = (struct line){
		.client = client, .node = node, .era = state.era, .patient = patient
	};
	line->wire = wire_new(client->base, &client->engine->terms, &state.address,
			      state.endpoint.host, on_failed, line);
	LIST_INSERT_HEAD(&client->lines, line, entry);
	client->patient_lines += patient;
	return line;
}

/* A command with patience may block, so its line is its key's alone for as long as it is busy. */
static struct line *
pick_patient_line(struct engine_client *client, struct engine_node *node, uint64_t lane)
{
	struct line *line, *spare = NULL;

	LIST_FOREACH(line, &client->lines, entry) {
		if (!line->patient || line->node != node || !is_current(line))
			continue;
		if (line->lane == lane)
			return line;
		if (wire_is_idle(line->wire))
			spare = line;
	}
	if (spare == NULL && client->patient_lines < MAX_PATIENT_LINES)
		spare = open_line(client, node, true);
	if (spare != NULL)
		spare->lane = lane;
	return spare;
}

/* Returns NULL if the node cannot take a command now. */
static struct line *
pick_line(struct engine_client *client, struct engine_node *node, uint64_t lane)
{
	struct line *line;

	if (client->stopped || node == NULL || !node->in_use)
		return NULL;
	if (lane != SHARED_LANE)
		return pick_patient_line(client, node, lane);
	line = client->shared[node->index];
	if (line == NULL || !is_current(line))
		line = client->shared[node->index] = open_line(client, node, false);
	return line != NULL && !wire_is_behind(line->wire) ? line : NULL;
}

static void
put_on(struct line *line, struct command *command)
{
	command->line = line;
	nodes_count_written(line->client->engine, line->node, command->order.size);
	wire_send(line->wire, &command->order);
}

static void
schedule_retry(struct engine_client *client)
{
	struct timeval delay = clock_timeval(client->engine->terms.timeout / WIRE_BEATS);

	if (!evtimer_pending(client->retry, NULL))
		evtimer_add(client->retry, &delay);
}

static void
park(struct command *command)
{
	if (++command->order.age > WIRE_BEATS) {
		finish(command, NULL);
		return;
	}
	TAILQ_INSERT_TAIL(&command->client->parked, &command->order, entry);
	schedule_retry(command->client);
}

/* Returns the line to send it on, unless it has been parked or ended. */
static struct line *
reroute(struct command *command, struct engine_node *node)
{
	struct engine_client *client = command->client;
	struct line *line = pick_line(client, node, command->lane);

	if (line != NULL)
		return line;
	if (!client->stopped && node != NULL &&
	    nodes_state(client->engine, node).trouble == TROUBLE_UNTRIED)
		park(command);
	else
		finish(command, NULL);
	return NULL;
}

static void
on_retry(evutil_socket_t fd, short what, void *argument)
{
	struct engine_client *client = argument;
	struct order_queue due = TAILQ_HEAD_INITIALIZER(due);

	(void)fd, (void)what;
	TAILQ_CONCAT(&due, &client->parked, entry);
	for (struct wire_order *order = TAILQ_FIRST(&due), *next; order != NULL; order = next) {
		struct command *command = CONTAINER_OF(order, struct command, order);
		struct line *line;

		next = TAILQ_NEXT(order, entry);
		if ((line = reroute(command, client->engine->owners[command->slot])) != NULL)
			put_on(line, command);
	}
}

static struct command *command_new(struct engine_client *client, const struct iovec *words,
				   size_t count);

static void
follow(struct command *command, const redisReply *reply, bool for_good)
{
	static const struct iovec asking = { (char *)"ASKING", sizeof("ASKING") - 1 };
	struct engine *engine = command->client->engine;
	struct node_state speaker = nodes_state(engine, command->line->node);
	struct engine_node *node = NULL;
	struct config_endpoint target;
	struct line *line;

	engine->redirects++;
	if (reply_redirect(reply, &speaker.endpoint, &target))
		node = nodes_find(engine, &target, true);
	if (node != NULL && for_good) {
		engine->owners[command->slot] = node;
		engine->map_is_stale = true;
	}
	if (node != NULL && !node->in_use)
		nodes_rouse(engine);
	if (++command->hops > MAX_HOPS || command->order.age > 2 * WIRE_BEATS) {
		finish(command, NULL);
	} else if ((line = reroute(command, node)) != NULL) {
		if (!for_good) {
			struct command *herald = command_new(command->client, &asking, 1);

			herald->hops = MAX_HOPS;
			herald->slot = command->slot;
			put_on(line, herald);
		}
		put_on(line, command);
	}
}

static bool
is_one_of(const redisReply *reply, const char *const *codes)
{
	while (*codes != NULL && !reply_is_error(reply, *codes))
		codes++;
	return *codes != NULL;
}

static void
learn_from_error(const struct line *line, const redisReply *reply)
{
	static const char *const unfit[] = { "CLUSTERDOWN", "LOADING",  "BUSY",
					     "MASTERDOWN",  "READONLY", NULL };
	static const char *const forbidden[] = { "NOPERM", "MISCONF", "NOREPLICAS", NULL };
	struct engine *engine = line->client->engine;
	struct errmsg reason;

	engine->errors++;
	if (reply_is_error(reply, "OOM")) {
		line->node->refused_at = clock_now();
	} else if (is_one_of(reply, unfit)) {
		engine->map_is_stale = true;
		nodes_blame(engine, line->node, line->era, TROUBLE_UNFIT,
			    errmsg_set(&reason, "it says \"%s\"", ESCAPED(reply->str)));
	} else if (is_one_of(reply, forbidden) || strstr(reply->str, "unknown command") != NULL) {
		pthread_mutex_lock(&engine->lock);
		errmsg_set(&engine->complaint, "%s", ESCAPED(reply->str));
		engine->complained_at = clock_now();
		pthread_mutex_unlock(&engine->lock);
	}
}

static void
on_answered(struct wire_order *order, const redisReply *reply)
{
	struct command *command = CONTAINER_OF(order, struct command, order);

	if (reply == NULL || reply->type != REDIS_REPLY_ERROR) {
		finish(command, reply);
	} else if (reply_is_error(reply, "MOVED") || reply_is_error(reply, "ASK")) {
		follow(command, reply, reply_is_error(reply, "MOVED"));
	} else if (reply_is_error(reply, "TRYAGAIN")) {
		park(command);
	} else {
		learn_from_error(command->line, reply);
		finish(command, reply);
	}
}

static void
on_overdue(struct wire_order *order)
{
	tell(CONTAINER_OF(order, struct command, order), NULL);
}

static struct command *
command_new(struct engine_client *client, const struct iovec *words, size_t count)
{
	struct command *command = NEW(struct command);

	command->client = client;
	command->order.answered = on_answered;
	command->order.overdue = on_overdue;
	wire_order_format(&command->order, words, count);
	client->held += sizeof(*command) + command->order.size;
	return command;
}

static bool
has_room(const struct engine_client *client, const struct engine_command *command)
{
	size_t size = 0;

	for (size_t i = 0; i < command->count; i++)
		size += command->words[i].iov_len;
	return client->held + size <= (size > SMALL_COMMAND ? MAX_HELD_LARGE : MAX_HELD);
}

bool
engine_send(struct engine_client *client, const struct engine_command *command,
	    engine_callback *done, void *context)
{
	struct engine *engine = client->engine;
	unsigned slot = slot_of(command->key);
	uint64_t lane = command->patience > 0 ? XXH3_64bits(command->key, strlen(command->key)) | 1
					      : SHARED_LANE;
	struct command *copy;
	struct line *line;

	if (!has_room(client, command) ||
	    (line = pick_line(client, engine->owners[slot], lane)) == NULL) {
		engine->skipped++;
		return false;
	}
	copy = command_new(client, command->words, command->count);
	copy->order.patience = command->patience;
	copy->slot = slot;
	copy->lane = lane;
	copy->done = done;
	copy->context = context;
	engine->commands++;
	put_on(line, copy);
	return true;
}

struct engine_client *
engine_client_new(struct engine *engine, struct event_base *base)
{
	static const struct timeval interval = { .tv_sec = 5 };
	struct engine_client *client = NEW(struct engine_client);

	client->engine = engine;
	client->base = base;
	TAILQ_INIT(&client->parked);
	client->retry = must(evtimer_new(base, on_retry, client));
	client->sweep = must(event_new(base, -1, EV_PERSIST, on_sweep, client));
	event_add(client->sweep, &interval);
	return client;
}

void
engine_client_stop(struct engine_client *client)
{
	if (client->stopped)
		return;
	client->stopped = true;
	on_sweep(-1, 0, client);
	on_retry(-1, 0, client);
	event_free(client->retry);
	event_free(client->sweep);
}

void
engine_client_free(struct engine_client *client)
{
	engine_client_stop(client);
	free(client);
}
