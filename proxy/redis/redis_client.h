/*
 * Commands to Valkey or Redis, standalone or Cluster. What is known of its nodes is shared; each
 * event loop has a client with its own connections.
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
	const char *key; /* it goes to the primary that has this key, whether or not it names it */
	struct iovec args[REDIS_MAX_ARGS];
	size_t arg_count;
	int64_t extra_timeout; /* on top of the deadline, for one that blocks or must not be lost */
};

/*
 * `reply` is NULL if none came in time, and lasts until the callback returns. It may be an error,
 * but never a redirect. The callback may send further commands.
 */
typedef void redis_callback(void *context, const redisReply *reply);

/* A client is made, used and freed on one loop's thread, or while that loop rests. */
struct redis_client *redis_client_new(struct redis *redis, struct event_base *base);

/*
 * Ends the commands in flight with no reply; redis_send() fails from then on, and the loop may be
 * freed. Freeing a client stops it first. Neither may be called from one of its callbacks.
 */
void redis_client_stop(struct redis_client *client);
void redis_client_free(struct redis_client *client);

/*
 * Copies the words. Returns false at once if the key's node is out of use, or too much is unsent.
 * Otherwise `done`, unless NULL, is called once, never from within this call. Commands for one key
 * are carried out in order, unless its slot is being moved. Those with patience keep
 * their order only among themselves, and hold up no other key.
 */
bool redis_send(struct redis_client *client, const struct redis_command *command,
		redis_callback *done, void *context);

/*
 * The share of its memory that the key's node uses, with what this host has sent it since it last
 * said. 1 after it has refused a write for lack of memory. Any thread.
 */
double redis_fullness(struct redis *redis, const char *key);

#endif
