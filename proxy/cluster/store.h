/*
 * The interface between the shared tier and the servers that hold its values, which are memcached
 * or Redis. A store is a cache: it may lose any value at any time, and whoever reaches it can write
 * to it, so every value is encrypted and authenticated before it gets here (aead.h).
 *
 * Keys that have the same text between braces, their hash tag, lie on the same node.
 *
 * All threads share a struct store. Each event loop has a struct store_client with connections of
 * its own, which only that loop's thread may use, unless the loop is paused.
 */
#ifndef PROXY_CLUSTER_STORE_H
#define PROXY_CLUSTER_STORE_H

#include <stdbool.h>
#include <stddef.h>

#include "proxy/lib/clock.h"

/* A key is printable ASCII without spaces, and starts with "nfsplus:". The size counts the NUL. */
#define STORE_KEY_SIZE 96
#define STORE_MAX_VALUE_SIZE ((size_t)256 << 10)
#define STORE_MAX_TTL (7 * DAY)

enum store_op {
	STORE_GET,    /* reads the value */
	STORE_SIZE,   /* reads only the size of the value */
	STORE_ADD,    /* sets the value unless the key has one */
	STORE_SET,    /* sets the value */
	STORE_EXPIRE, /* gives the value a new `ttl` */
	STORE_DELETE,
};

struct store_command {
	enum store_op op;
	const char *key;
	const void *value; /* for STORE_ADD and STORE_SET */
	size_t size;
	int64_t ttl; /* memcached counts whole seconds, and may keep a value for 2 s longer */
};

enum store_status {
	STORE_OK,
	STORE_MISSING, /* the key has no value */
	STORE_EXISTS,  /* STORE_ADD found a value */
	STORE_FULL,    /* the node had no room for the value */
	STORE_FAILED,  /* no usable reply came in time */
};

/* A reply is valid until the callback returns. */
struct store_reply {
	enum store_status status;
	const char *value; /* from STORE_GET */
	size_t size;       /* from STORE_GET and STORE_SIZE */
};

/* The callback may send further commands. */
typedef void store_callback(void *context, const struct store_reply *reply);

struct store_client;

/*
 * Copies `command` and queues it. Returns false if no node can take it now. Otherwise `done`,
 * unless it is NULL, is called exactly once, never from within this call, and within twice the
 * `timeout` of [cluster]. A client's commands for one key run in order.
 */
bool store_send(struct store_client *client, const struct store_command *command,
		store_callback *done, void *context);

#endif
