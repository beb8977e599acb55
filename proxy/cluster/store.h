/*
 * The interface between the shared tier and the servers that hold its values, which are memcached
 * or Redis. A store is a cache: it may lose any value at any time, and whoever reaches it can write
 * to it, so every value is encrypted and authenticated before it gets here (aead.h).
 *
 * Keys that have the same text between braces, their hash tag, lie on the same node.
 *
 * Each event loop has a struct store_client with connections of its own, which only that loop's
 * thread may use, unless the loop is paused.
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

/* The keys of file data have this prefix. Only they are deleted to make room. */
#define STORE_DATA_PREFIX "nfsplus:data:"

enum store_op {
	STORE_GET,    /* reads the value */
	STORE_SIZE,   /* reads only the size of the value */
	STORE_ADD,    /* sets the value unless the key has one */
	STORE_SET,    /* sets the value */
	STORE_EXPIRE, /* gives the value a new `ttl` */
	STORE_DELETE,
	STORE_ADD_MEMBER, /* adds the value, a word, to a set that lasts `ttl` from its creation */
	STORE_INCREMENT,  /* adds `size` to a counter; only if store_max_replicas() is above 1 */
};

struct store_command {
	enum store_op op;
	const char *key;
	const void *value; /* for STORE_ADD and STORE_SET */
	size_t size;
	int64_t ttl;      /* memcached counts whole seconds, and may keep a value for 2 s longer */
	uint64_t initial; /* what STORE_INCREMENT sets a new counter to, which then lasts `ttl` */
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
	uint64_t count;    /* the members of the set, or the new value of the counter */
	int64_t age;       /* the set has existed for at least this long */
};

/* The callback may send further commands. */
typedef void store_callback(void *context, const struct store_reply *reply);

/* The state of the node that a key belongs to. */
struct store_room {
	double fullness; /* from 0 to 1 */
	bool busy;       /* it gets values faster than it writes them, and would drop some */
	double backlog;  /* the share of its memory for values that is taken, if it has disks */
};

struct store_client {
	const struct store_ops *ops;
	bool on_disk; /* the values lie on the nodes' disks */
};

/*
 * What a back end provides. The functions below that have the same names describe the first five.
 */
struct store_ops {
	bool (*send)(struct store_client *client, const struct store_command *command,
		     store_callback *done, void *context);
	struct store_room (*room)(struct store_client *client, const char *key);
	bool (*make_room)(struct store_client *client, const char *key, uint32_t size);
	unsigned (*max_replicas)(struct store_client *client);
	bool (*uses_fallback)(struct store_client *client, const char *key); /* may be NULL */

	/* Fails all commands in flight and all later ones. The event loop may then be freed. */
	void (*stop)(struct store_client *client);
	void (*destroy)(struct store_client *client);
};

/*
 * Copies `command` and queues it. Returns false if no node can take it now. Otherwise `done`,
 * unless it is NULL, is called exactly once, never from within this call, and within twice the
 * `timeout` of [cluster]. A client's commands for one key run in order.
 */
static inline bool
store_send(struct store_client *client, const struct store_command *command, store_callback *done,
	   void *context)
{
	return client->ops->send(client, command, done, context);
}

static inline struct store_room
store_room(struct store_client *client, const char *key)
{
	return client->ops->room(client, key);
}

/*
 * Records that the node of `key` was too full for `size` bytes, and has it delete about as much
 * file data that has been idle for `keep`. Returns whether room may appear soon.
 */
static inline bool
store_make_room(struct store_client *client, const char *key, uint32_t size)
{
	return client->ops->make_room(client, key, size);
}

/* Returns on how many nodes a value that is in great demand may be kept. */
static inline unsigned
store_max_replicas(struct store_client *client)
{
	return client->ops->max_replicas(client);
}

/*
 * Returns whether commands for `key` go to a fallback node, because the key's own node is out of
 * use. The own node may come back with the value that it had.
 */
static inline bool
store_uses_fallback(struct store_client *client, const char *key)
{
	return client->ops->uses_fallback != NULL && client->ops->uses_fallback(client, key);
}

#endif
