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
#include <stdint.h>
#include <sys/uio.h>

#define REDIS_MAX_ARGS 10

struct redis;
struct redis_client;

struct redis_command {
	const char *key; /* selects the primary, even if it is not among `args` */
	struct iovec args[REDIS_MAX_ARGS];
	size_t arg_count;
	/*
	 * Nanoseconds to wait on top of the configured timeout, for a command that blocks or that
	 * is costly to lose.
	 */
	int64_t extra_timeout;
};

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

/*
 * Returns the fraction of its memory limit that the key's node uses, including what this host has
 * sent since the node's last INFO. Returns 1 if the node is unknown or has just replied OOM. Any
 * thread may call this.
 */
double redis_fullness(struct redis *redis, const char *key);

#endif
