#include "proxy/state/server_set.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

struct config_server
server_set_parse_server(const char *text)
{
	struct config_server server = { 0 };

	if (!address_parse(&server.address, text))
		server.host = must(strdup(text));
	return server;
}

static size_t
index_of(const struct server_set *set, const struct config_server *server)
{
	size_t index = 0;

	while (index < set->count &&
	       !config_servers_contain(&set->servers[index], 1, server, &server->address))
		index++;
	return index;
}

bool
server_set_has(const struct server_set *set, const struct config_server *server)
{
	return index_of(set, server) < set->count;
}

void
server_set_add(struct server_set *set, const struct config_server *server)
{
	if (server_set_has(set, server))
		return;
	set->servers = must(reallocarray(set->servers, set->count + 1, sizeof(*server)));
	set->servers[set->count++] =
		(struct config_server){ server->host != NULL ? must(strdup(server->host)) : NULL,
					server->address, 0 };
}

void
server_set_remove(struct server_set *set, const struct config_server *server)
{
	size_t index = index_of(set, server);

	if (index == set->count)
		return;
	free(set->servers[index].host);
	set->servers[index] = set->servers[--set->count];
}

void
server_set_clear(struct server_set *set)
{
	while (set->count > 0)
		free(set->servers[--set->count].host);
	free(set->servers);
	set->servers = NULL;
}
