#include "proxy/cluster/store_redis.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/cluster/redis_evictor.h"
#include "proxy/lib/memory.h"
#include "proxy/redis/redis.h"
#include "proxy/redis/redis_client.h"
#include "proxy/redis/redis_reply.h"

#define TTL_TEXT_SIZE sizeof("9223372036854775807")
#define NO_EXPIRY (-1)

struct redis_store {
	struct store_client base;
	struct redis *redis;
	struct redis_client *client;
	const int64_t *keep;
	struct redis_evictor evictor;
};

/* A command whose reply somebody waits for. */
struct redis_store_call {
	struct redis_store *store;
	enum store_op op;
	store_callback *done;
	void *context;

	/* STORE_ADD_MEMBER takes several of Redis's commands. */
	char key[STORE_KEY_SIZE];
	int64_t ttl;
	unsigned pending;
	struct store_reply reply;
};

static const char *
format_ttl(int64_t ttl, char text[TTL_TEXT_SIZE])
{
	snprintf(text, TTL_TEXT_SIZE, "%" PRId64, (ttl + MILLISECOND - 1) / MILLISECOND);
	return text;
}

static struct store_reply
convert_reply(enum store_op op, const redisReply *reply)
{
	bool is_store = op == STORE_ADD || op == STORE_SET;
	int type = reply != NULL ? reply->type : 0;

	if (op == STORE_GET && type == REDIS_REPLY_STRING)
		return (struct store_reply){ STORE_OK, .value = reply->str, .size = reply->len };
	if (op == STORE_GET)
		return (struct store_reply){ .status = type == REDIS_REPLY_NIL ? STORE_MISSING
									       : STORE_FAILED };
	if (!is_store && type == REDIS_REPLY_INTEGER)
		return (struct store_reply){ reply->integer > 0 ? STORE_OK : STORE_MISSING,
					     .size = (size_t)reply->integer };
	if (is_store && (type == REDIS_REPLY_STATUS || type == REDIS_REPLY_NIL))
		return (struct store_reply){ .status = type == REDIS_REPLY_NIL ? STORE_EXISTS
									       : STORE_OK };
	if (reply != NULL && redis_reply_is_error(reply, "OOM"))
		return (struct store_reply){ .status = STORE_FULL };
	return (struct store_reply){ .status = STORE_FAILED };
}

static void
finish_command(struct redis_store_call *call)
{
	if (--call->pending > 0)
		return;
	call->done(call->context, &call->reply);
	free(call);
}

static void
on_reply(void *context, const redisReply *reply)
{
	struct redis_store_call *call = context;

	call->reply = convert_reply(call->op, reply);
	finish_command(call);
}

static void
on_scard_reply(void *context, const redisReply *reply)
{
	struct redis_store_call *call = context;

	if (reply != NULL && reply->type == REDIS_REPLY_INTEGER && reply->integer > 0) {
		call->reply.status = STORE_OK;
		call->reply.count = (uint64_t)reply->integer;
	}
	finish_command(call);
}

/*
 * The age is derived from the key's TTL, so the hosts' clocks need not agree. The first member
 * finds that the set has no TTL yet, and sets it.
 */
static void
on_pttl_reply(void *context, const redisReply *reply)
{
	struct redis_store_call *call = context;
	long long left = reply != NULL && reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;
	char ttl[TTL_TEXT_SIZE];

	if (left == NO_EXPIRY)
		REDIS_SEND(call->store->client, NULL, NULL, call->key, "PEXPIRE", call->key,
			   format_ttl(call->ttl, ttl));
	else if (left > 0 && left <= call->ttl / MILLISECOND)
		call->reply.age = call->ttl - left * MILLISECOND;
	finish_command(call);
}

static bool
add_member(struct redis_store_call *call, const struct store_command *command)
{
	struct redis_client *client = call->store->client;
	const char *key = command->key;
	struct redis_command add = REDIS_COMMAND(key, "SADD", key, "");

	add.args[2] = (struct iovec){ (void *)command->value, command->size };
	if (!redis_send(client, &add, NULL, NULL))
		return false;
	snprintf(call->key, sizeof(call->key), "%s", key);
	call->ttl = command->ttl;
	call->reply.status = STORE_FAILED;
	call->pending = REDIS_SEND(client, on_scard_reply, call, key, "SCARD", key);
	call->pending += REDIS_SEND(client, on_pttl_reply, call, key, "PTTL", key);
	return call->pending > 0;
}

static struct redis_command
convert_command(const struct store_command *command, const char *ttl)
{
	const char *key = command->key;
	struct redis_command set;

	switch (command->op) {
	case STORE_GET:
		return REDIS_COMMAND(key, "GET", key);
	case STORE_SIZE:
		return REDIS_COMMAND(key, "STRLEN", key);
	case STORE_EXPIRE:
		return REDIS_COMMAND(key, "PEXPIRE", key, ttl);
	case STORE_DELETE:
		return REDIS_COMMAND(key, "DEL", key);
	default:
		assert(command->op == STORE_ADD || command->op == STORE_SET);
		set = REDIS_COMMAND(key, "SET", key, "", "PX", ttl,
				    command->op == STORE_ADD ? "NX" : NULL);
		set.args[2] = (struct iovec){ (void *)command->value, command->size };
		return set;
	}
}

static bool
send_command(struct store_client *base, const struct store_command *command, store_callback *done,
	     void *context)
{
	struct redis_store *store = CONTAINER_OF(base, struct redis_store, base);
	struct redis_store_call *call = NULL;
	char ttl[TTL_TEXT_SIZE];
	bool sent;

	if (done != NULL) {
		call = NEW(struct redis_store_call);
		*call = (struct redis_store_call){ store, command->op, done, context,
						   .pending = 1 };
	}
	if (command->op == STORE_ADD_MEMBER)
		sent = call != NULL && add_member(call, command);
	else
		sent = redis_send_by_value(store->client,
					   convert_command(command, format_ttl(command->ttl, ttl)),
					   call != NULL ? on_reply : NULL, call);
	if (!sent)
		free(call);
	return sent;
}

static struct store_room
get_room(struct store_client *base, const char *key)
{
	struct redis_store *store = CONTAINER_OF(base, struct redis_store, base);

	return (struct store_room){ .fullness = redis_fullness(store->redis, key) };
}

static bool
make_room(struct store_client *base, const char *key, uint32_t size)
{
	struct redis_store *store = CONTAINER_OF(base, struct redis_store, base);
	int64_t now = clock_now();

	redis_evictor_request(&store->evictor, key, size, *store->keep, now);
	return redis_evictor_is_making_room(&store->evictor, now);
}

/* A replica would take memory that the data needs. */
static unsigned
count_replicas(struct store_client *base)
{
	(void)base;
	return 1;
}

static void
stop(struct store_client *base)
{
	redis_client_stop(CONTAINER_OF(base, struct redis_store, base)->client);
}

static void
destroy(struct store_client *base)
{
	struct redis_store *store = CONTAINER_OF(base, struct redis_store, base);

	stop(base);
	assert(store->evictor.samples == 0);
	free(store);
}

struct store_client *
store_redis_new(struct redis *redis, struct redis_client *client, const int64_t *keep)
{
	static const struct store_ops ops = { .send = send_command,
					      .room = get_room,
					      .make_room = make_room,
					      .max_replicas = count_replicas,
					      .stop = stop,
					      .destroy = destroy };
	struct redis_store *store = NEW(struct redis_store);

	*store = (struct redis_store){
		{ .ops = &ops }, redis, client, keep, .evictor.client = client
	};
	return &store->base;
}
