/*
 * Commands to Valkey or Redis, standalone or Cluster. What is known of its nodes is shared; each
 * event loop has a client with its own connections.
 */
#ifndef PROXY_CLUSTER_ENGINE_H
#define PROXY_CLUSTER_ENGINE_H

#include <event2/event.h>
#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#define ENGINE_MAX_WORDS 10

struct engine;
struct engine_client;

struct engine_command {
	const char *key; /* it goes to the primary that has this key, whether or not it names it */
	struct iovec words[ENGINE_MAX_WORDS];
	size_t count;
	int64_t patience; /* on top of the deadline, for one that blocks or must not be lost */
};

/*
 * `reply` is NULL if none came in time, and lasts until the callback returns. It may be an error,
 * but never a redirect. The callback may send further commands.
 */
typedef void engine_callback(void *context, const redisReply *reply);

/* A client is made, used and freed on one loop's thread, or while that loop rests. */
struct engine_client *engine_client_new(struct engine *engine, struct event_base *base);

/*
 * Ends the commands in flight with no reply; engine_send() fails from then on, and the loop may be
 * freed. Freeing a client stops it first. Neither may be called from one of its callbacks.
 */
void engine_client_stop(struct engine_client *client);
void engine_client_free(struct engine_client *client);

/*
 * Copies the words. Returns false at once if the key's node is out of use, or too much is unsent.
 * Otherwise `done`, unless NULL, is called once, never from within this call. Commands for one key
 * are carried out in order, unless its slot is being moved. Those with patience keep
 * their order only among themselves, and hold up no other key.
 */
bool engine_send(struct engine_client *client, const struct engine_command *command,
		 engine_callback *done, void *context);

/*
 * The share of its memory that the key's node uses, with what this host has sent it since it last
 * said. 1 after it has refused a write for lack of memory. Any thread.
 */
double engine_fullness(struct engine *engine, const char *key);

#endif
