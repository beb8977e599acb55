/* Probes one node of the engine, on its own connection, and gives the verdict. Main thread. */
#ifndef PROXY_CLUSTER_SENTRY_H
#define PROXY_CLUSTER_SENTRY_H

#include "proxy/cluster/nodes.h"
#include "proxy/link/resolver.h"

#define SENTRY_MAX_ADDRESSES 16

/* What its sentries need of the lookout. */
struct sentry_base {
	struct engine *engine;
	struct event_base *base;
	struct workqueue *dns;
	struct event *look; /* made active when there is news */
	void (*mapped)(struct sentry_base *base, const struct config_endpoint *speaker,
		       const redisReply *slots);
};

struct sentry {
	struct sentry_base *home;
	struct engine_node *node;
	struct config_endpoint endpoint;
	char name[ENDPOINT_TEXT_SIZE];

	/* The lookout's. */
	bool seed;
	bool listed; /* in the last map of the slots */
	unsigned slots;
	enum trouble logged;

	/* What the node has said. */
	bool answers, clustered, has_maxmemory;
	char policy[REPLY_WORD_SIZE];

	struct resolver resolver; /* its host is NULL for an address */
	union address addresses[SENTRY_MAX_ADDRESSES], address;
	size_t address_count, attempts;

	struct wire *wire;
	bool spent; /* the wire is to be replaced */
	struct wire_order probe, map;
	int64_t probed_at, examined_at;
	uint64_t written; /* the node's, as the probe went out */
};

struct sentry *sentry_new(struct sentry_base *home, struct engine_node *node,
			  const struct config_endpoint *endpoint);

/* Its resolver must not be busy. */
void sentry_free(struct sentry *sentry);

/* Probes the node if that is due. */
void sentry_tick(struct sentry *sentry, int64_t now);

/* Leaves alone a node that is not needed. */
void sentry_rest(struct sentry *sentry);

/* Has the next probe come at once, over a new connection. */
void sentry_start_over(struct sentry *sentry);

/* Returns false if the node cannot be asked for the slots now. */
bool sentry_ask_map(struct sentry *sentry);

#endif
