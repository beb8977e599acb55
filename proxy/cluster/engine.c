#include "proxy/cluster/engine.h"

#include <stdlib.h>

#include "proxy/base/memory.h"
#include "proxy/cluster/lookout.h"

/* It knows of no node yet, so it reaches none. */
struct engine {
	int nodes;
};
struct engine_client {
	struct engine *engine;
};

struct engine *
engine_open(struct event_base *base, const struct config_cluster *config,
	    const struct cluster_keys *keys)
{
	(void)base, (void)config, (void)keys;
	return NEW(struct engine);
}
bool
engine_close(struct engine *engine)
{
	free(engine);
	return true;
}
void
engine_update(struct engine *engine, const struct config_cluster *config,
	      const struct cluster_keys *keys)
{
	(void)engine, (void)config, (void)keys;
}
json_t *
engine_report(struct engine *engine, json_t *warnings)
{
	(void)engine, (void)warnings;
	return must(json_pack("{s:s}", "state", "down"));
}
struct engine_client *
engine_client_new(struct engine *engine, struct event_base *base)
{
	(void)engine, (void)base;
	return NEW(struct engine_client);
}
void
engine_client_stop(struct engine_client *client)
{
	(void)client;
}
void
engine_client_free(struct engine_client *client)
{
	free(client);
}
bool
engine_send(struct engine_client *client, const struct engine_command *command,
	    engine_callback *done, void *context)
{
	(void)client, (void)command, (void)done, (void)context;
	return false;
}
bool
engine_reaches(struct engine *engine, const char *key)
{
	(void)engine, (void)key;
	return false;
}
double
engine_fullness(struct engine *engine, const char *key)
{
	(void)engine, (void)key;
	return 1;
}
uint64_t
engine_capacity(struct engine *engine)
{
	(void)engine;
	return 0;
}
