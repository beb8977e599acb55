/* Some servers, each by its address or its host name. Pure. */
#ifndef PROXY_STATE_SERVER_SET_H
#define PROXY_STATE_SERVER_SET_H

#include "proxy/config/config.h"

/* All zeros is an empty one. */
struct server_set {
	struct config_server *servers;
	size_t count;
};

/* What is no address is a host name, which the caller frees. */
struct config_server server_set_parse_server(const char *text);

bool server_set_has(const struct server_set *set, const struct config_server *server);

/* Copies it, unless it is there. */
void server_set_add(struct server_set *set, const struct config_server *server);
void server_set_remove(struct server_set *set, const struct config_server *server);
void server_set_clear(struct server_set *set);

#endif
