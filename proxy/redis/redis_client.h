/*
 * Sends commands to Redis from one event loop. A client has its own connections. It routes each
 * command to the primary that owns the key, and follows MOVED and ASK redirects.
 *
 * A client is created, used and freed on its loop's thread, or while that loop is paused.
 */
#ifndef PROXY_REDIS_REDIS_CLIENT_H
#define PROXY_REDIS_REDIS_CLIENT_H

#include <event2/event.h>
#include <hiredis/hiredis.h>
#include <stdbool.h>

#include "proxy/redis/redis_command.h"

struct redis;
struct redis_client;

/*
 * `reply` is NULL if no reply came in time. It is valid until the callback returns, and may be an
 * error but never a redirect. The callback may send further commands.
 */
typedef void redis_callback(void *context, const redisReply *reply);

struct redis_client *redis_client_new(struct redis *redis, struct event_base *base);

/*
 * redis_client_stop() completes all commands in flight with a NULL reply. From then on redis_send()
 * fails, and the event loop may be freed. redis_client_free() stops the client first. Neither may
 * be called from one of the client's callbacks.
 */
void redis_client_stop(struct redis_client *client);
void redis_client_free(struct redis_client *client);

/*
 * Copies `command` and queues it. Returns false if the key's node is out of use or is lagging, or
 * if too many bytes are queued. Otherwise `done`, unless it is NULL, is called exactly once, and
 * never from within this call.
 *
 * Commands for one key run in order, unless the key's slot is being migrated. Commands with an
 * `extra_timeout` are ordered only among themselves, and delay no other key.
 */
bool redis_send(struct redis_client *client, const struct redis_command *command,
		redis_callback *done, void *context);

static inline bool
redis_send_by_value(struct redis_client *client, struct redis_command command, redis_callback *done,
		    void *context)
{
	return redis_send(client, &command, done, context);
}

/* Calls redis_send() for a command whose arguments are all strings. */
#define REDIS_SEND(client, done, context, key, ...)                                                \
	redis_send_by_value(client, REDIS_COMMAND(key, __VA_ARGS__), done, context)

#endif
