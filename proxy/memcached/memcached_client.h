/*
 * Sends commands to memcached from one event loop. A client has a connection of its own to each
 * node that it has used.
 *
 * A client is created, used and freed on its loop's thread, or while that loop is paused.
 */
#ifndef PROXY_MEMCACHED_MEMCACHED_CLIENT_H
#define PROXY_MEMCACHED_MEMCACHED_CLIENT_H

#include "proxy/memcached/memcached_node.h"
#include "proxy/memcached/memcached_reply.h"

struct memcached_client;

/* A meta command that gets exactly one reply. */
struct memcached_command {
	const char *line;  /* without its end */
	const void *value; /* or NULL */
	size_t size;
};

/*
 * `reply` is NULL if no reply came in time. It is valid until the callback returns. The callback
 * may send further commands.
 */
typedef void memcached_callback(void *context, const struct memcached_reply *reply);

struct memcached_client *memcached_client_new(struct memcached *memcached, struct event_base *base);

/*
 * memcached_client_stop() completes all commands in flight with a NULL reply. From then on
 * memcached_send() fails, and the event loop may be freed. memcached_client_free() stops the client
 * first. Neither may be called from one of the client's callbacks.
 */
void memcached_client_stop(struct memcached_client *client);
void memcached_client_free(struct memcached_client *client);

/*
 * Copies `command` and queues it. Returns false if `node` is NULL, out of use or lagging, or if too
 * many bytes are queued. Otherwise `done`, unless it is NULL, is called exactly once, and never
 * from within this call. Commands for one node run in order.
 */
bool memcached_send(struct memcached_client *client, struct memcached_node *node,
		    const struct memcached_command *command, memcached_callback *done,
		    void *context);

#endif
