/* Starts, watches and reports on the engine. Main thread. */
#ifndef PROXY_CLUSTER_LOOKOUT_H
#define PROXY_CLUSTER_LOOKOUT_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/cluster/keys.h"

struct engine *engine_open(struct event_base *base, const struct config_cluster *config,
			   const struct cluster_keys *keys);

/* After its clients. Returns false, and frees nothing, if a DNS look-up is stuck. */
bool engine_close(struct engine *engine);

/* While the workers rest. */
void engine_update(struct engine *engine, const struct config_cluster *config,
		   const struct cluster_keys *keys);

/* The memory that the primaries in use may fill together. */
uint64_t engine_capacity(const struct engine *engine);

/* Also adds to the array of warnings. */
json_t *engine_report(struct engine *engine, json_t *warnings);

#endif
