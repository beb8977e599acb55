#include "proxy/link/server_set.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"

struct config_server
server_of_text(const char *text)
{
	struct config_server server = { 0 };

	if (!address_parse(&server.address, text))
		server = (struct config_server){ .host = must(strdup(text)) };
	return server;
}

static size_t
place_of(const struct server_set *set, const struct config_server *server)
{
	size_t place = 0;

	while (place < set->count &&
	       !config_servers_name(&set->servers[place], 1, server, &server->address))
		place++;
	return place;
}

bool
server_set_has(const struct server_set *set, const struct config_server *server)
{
	return place_of(set, server) < set->count;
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
	size_t place = place_of(set, server);

	if (place == set->count)
		return;
	free(set->servers[place].host);
	set->servers[place] = set->servers[--set->count];
}

void
server_set_clear(struct server_set *set)
{
	while (set->count > 0)
		free(set->servers[--set->count].host);
	free(set->servers);
	set->servers = NULL;
}
