#include "proxy/cluster/store_memcached.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached_client.h"

#define LINE_SIZE (2 * STORE_KEY_SIZE + 96)

/* A value with less time left is a claim or has the short TTL, and is not renewed. */
#define MIN_TTL_TO_RENEW MINUTE

struct memcached_store {
	struct store_client base;
	struct memcached *memcached;
	struct memcached_client *client;
	const int64_t *keep;
};

/* A command whose reply somebody waits for. */
struct memcached_store_call {
	struct memcached_store *store;
	struct memcached_node *node;
	enum store_op op;
	char key[STORE_KEY_SIZE];
	int64_t ttl;
	store_callback *done;
	void *context;
};

/* memcached's clock counts whole seconds, and may tick straight after the command. */
static int64_t
ttl_seconds(int64_t ttl)
{
	return (ttl + SECOND - 1) / SECOND + 1;
}

/* Renewing costs a command, so data that is read often is renewed only this often. */
static int64_t
renewal_interval(int64_t keep)
{
	return MIN(keep / 4, DAY);
}

struct memcached_eviction
store_memcached_eviction(int64_t keep)
{
	return (struct memcached_eviction){ STORE_DATA_PREFIX, ttl_seconds(STORE_MAX_TTL) * SECOND,
					    keep + renewal_interval(keep) };
}

static void
format_command(char line[LINE_SIZE], const struct store_command *command)
{
	const char *key = command->key;
	int64_t ttl = ttl_seconds(command->ttl);

	switch (command->op) {
	case STORE_GET:
	case STORE_SIZE:
		snprintf(line, LINE_SIZE, "mg %s t %c", key, command->op == STORE_GET ? 'v' : 's');
		break;
	case STORE_ADD:
	case STORE_SET:
		snprintf(line, LINE_SIZE, "ms %s %zu T%" PRId64 "%s", key, command->size, ttl,
			 command->op == STORE_ADD ? " ME" : "");
		break;
	case STORE_EXPIRE:
		snprintf(line, LINE_SIZE, "mg %s T%" PRId64, key, ttl);
		break;
	case STORE_DELETE:
		snprintf(line, LINE_SIZE, "md %s", key);
		break;
	case STORE_ADD_MEMBER: /* a set is an empty value for each member, and a counter */
		snprintf(line, LINE_SIZE, "ms %s:%.*s 0 ME T%" PRId64, key, (int)command->size,
			 (const char *)command->value, ttl);
		break;
	case STORE_INCREMENT:
		snprintf(line, LINE_SIZE, "ma %s N%" PRId64 " J%" PRIu64 " D%zu t v", key, ttl,
			 command->initial, command->size);
		break;
	}
}

static bool
send_to_node(struct memcached_store *store, struct memcached_node *node,
	     const struct store_command *command, memcached_callback *done, void *context)
{
	char line[LINE_SIZE];
	struct memcached_command encoded = { .line = line };

	format_command(line, command);
	if (command->op == STORE_ADD || command->op == STORE_SET)
		encoded = (struct memcached_command){ line, command->value, command->size };
	else if (command->op == STORE_ADD_MEMBER)
		encoded.value = "";
	return memcached_send(store->client, node, &encoded, done, context);
}

/* Returns how long ago the value in `reply` was given `ttl`, to the second; or -1. */
static int64_t
age_of(const struct memcached_reply *reply, int64_t ttl)
{
	uint64_t left;

	if (!memcached_reply_number(reply, "t", &left) || left > (uint64_t)ttl_seconds(ttl))
		return -1;
	return (ttl_seconds(ttl) - (int64_t)left) * SECOND;
}

/*
 * Marks file data as in use, by giving it its whole TTL again. The lookup itself cannot do that,
 * because it may find a claim, which must expire.
 */
static void
renew_data(const struct memcached_store_call *call, const struct memcached_reply *reply)
{
	struct store_command renew = { STORE_EXPIRE, call->key, .ttl = STORE_MAX_TTL };
	int64_t age = age_of(reply, STORE_MAX_TTL);

	if (age > renewal_interval(*call->store->keep) && age < STORE_MAX_TTL - MIN_TTL_TO_RENEW &&
	    strncmp(call->key, STORE_DATA_PREFIX, strlen(STORE_DATA_PREFIX)) == 0)
		send_to_node(call->store, call->node, &renew, NULL, NULL);
}

/* Returns whether a successful reply has what `op` has asked for. */
static bool
read_result(const struct memcached_store_call *call, const struct memcached_reply *reply,
	    struct store_reply *result)
{
	uint64_t size = 0;
	bool found;

	switch (call->op) {
	case STORE_GET:
		result->value = reply->value;
		result->size = reply->size;
		return reply->value != NULL;
	case STORE_SIZE:
		found = memcached_reply_number(reply, "s", &size);
		result->size = size;
		return found;
	case STORE_INCREMENT:
		result->age = MAX(age_of(reply, call->ttl) - SECOND, 0);
		return reply->value != NULL && memcached_parse_number(reply->value, &result->count);
	default:
		return true;
	}
}

static struct store_reply
convert_reply(const struct memcached_store_call *call, const struct memcached_reply *reply)
{
	struct store_reply result = { .status = STORE_OK };
	enum store_status status = STORE_FAILED;

	if (reply == NULL)
		return (struct store_reply){ .status = STORE_FAILED };
	if (memcached_reply_is(reply, "HD") || memcached_reply_is(reply, "VA")) {
		if (read_result(call, reply, &result))
			return result;
	} else if (memcached_reply_is(reply, "EN") || memcached_reply_is(reply, "NF")) {
		status = STORE_MISSING;
	} else if (memcached_reply_is(reply, "NS")) {
		status = STORE_EXISTS;
	} else if (memcached_reply_is_error(reply) && strstr(reply->line, "out of memory")) {
		status = STORE_FULL;
	}
	return (struct store_reply){ .status = status };
}

static void on_reply(void *context, const struct memcached_reply *reply);

/* Sends the second half of STORE_ADD_MEMBER, which counts the member if it is new. */
static bool
count_member(struct memcached_store_call *call, enum store_status added)
{
	struct store_command count = { STORE_INCREMENT, call->key, .size = added == STORE_OK,
				       .ttl = call->ttl, .initial = 1 };

	call->op = STORE_INCREMENT;
	return (added == STORE_OK || added == STORE_EXISTS) &&
	       send_to_node(call->store, call->node, &count, on_reply, call);
}

static void
on_reply(void *context, const struct memcached_reply *reply)
{
	struct memcached_store_call *call = context;
	struct store_reply result = convert_reply(call, reply);

	if (call->op == STORE_ADD_MEMBER) {
		if (count_member(call, result.status))
			return;
		result.status = STORE_FAILED;
	}
	if ((call->op == STORE_GET || call->op == STORE_SIZE) && result.status == STORE_OK)
		renew_data(call, reply);
	call->done(call->context, &result);
	free(call);
}

static bool
send_command(struct store_client *base, const struct store_command *command, store_callback *done,
	     void *context)
{
	struct memcached_store *store = CONTAINER_OF(base, struct memcached_store, base);
	struct memcached_node *node = memcached_node_for_key(store->memcached, command->key, NULL);
	struct store_command get = { .op = STORE_GET, .key = command->key };
	struct memcached_node *fallback;
	struct memcached_store_call *call;

	assert(strlen(command->key) < STORE_KEY_SIZE);
	/* A key in memory outlives its value on disk, and only a read shows that. */
	if (command->op == STORE_SIZE && node != NULL && node->usage.has_lost_values)
		command = &get;
	/*
	 * The fallback node may have a value from an earlier outage of `node`, and would serve it
	 * in the next one.
	 */
	if (command->op == STORE_DELETE &&
	    (fallback = memcached_node_for_key(store->memcached, command->key, node)) != NULL)
		send_to_node(store, fallback, command, NULL, NULL);
	if (done == NULL)
		return send_to_node(store, node, command, NULL, NULL);
	call = NEW(struct memcached_store_call);
	*call = (struct memcached_store_call){ store,        node,
					       command->op,  .ttl = command->ttl,
					       .done = done, .context = context };
	snprintf(call->key, sizeof(call->key), "%s", command->key);
	if (send_to_node(store, node, command, on_reply, call))
		return true;
	free(call);
	return false;
}

static struct memcached_node *
node_for_key(struct store_client *base, const char *key)
{
	return memcached_node_for_key(CONTAINER_OF(base, struct memcached_store, base)->memcached,
				      key, NULL);
}

static struct store_room
get_room(struct store_client *base, const char *key)
{
	struct memcached_node *node = node_for_key(base, key);
	bool busy;

	if (node == NULL)
		return (struct store_room){ .fullness = 1 };
	if ((busy = memcached_node_is_busy(node)))
		node->found_busy = true;
	return (struct store_room){ memcached_node_fullness(node), busy,
				    memcached_node_backlog(node) };
}

static bool
make_room(struct store_client *base, const char *key, uint32_t size)
{
	struct memcached_node *node = node_for_key(base, key);

	if (node == NULL || clock_now() < node->eviction_paused_until)
		return false;
	node->bytes_to_free += size;
	return true;
}

static unsigned
count_nodes(struct store_client *base)
{
	return CONTAINER_OF(base, struct memcached_store, base)->memcached->nodes_in_use;
}

static bool
uses_fallback(struct store_client *base, const char *key)
{
	return memcached_key_uses_fallback(
		CONTAINER_OF(base, struct memcached_store, base)->memcached, key);
}

static void
stop(struct store_client *base)
{
	memcached_client_stop(CONTAINER_OF(base, struct memcached_store, base)->client);
}

static void
destroy(struct store_client *base)
{
	struct memcached_store *store = CONTAINER_OF(base, struct memcached_store, base);

	memcached_client_free(store->client);
	free(store);
}

struct store_client *
store_memcached_new(struct memcached *memcached, struct event_base *base, const int64_t *keep)
{
	static const struct store_ops ops = { .send = send_command,
					      .room = get_room,
					      .make_room = make_room,
					      .max_replicas = count_nodes,
					      .uses_fallback = uses_fallback,
					      .stop = stop,
					      .destroy = destroy };
	struct memcached_store *store = NEW(struct memcached_store);

	*store = (struct memcached_store){
		{ &ops, .on_disk = true }, memcached, memcached_client_new(memcached, base), keep
	};
	return &store->base;
}
