/*
 * A set of servers, each given by address or by host name, such as the drained servers. A set has
 * no lock, so only one thread at a time may use it.
 */
#ifndef PROXY_STATE_SERVER_SET_H
#define PROXY_STATE_SERVER_SET_H

#include "proxy/config/config.h"

/* All zeros is an empty set. */
struct server_set {
	struct config_server *servers;
	size_t count;
};

/* Parses `text` as an address, or else copies it into `host`, which the caller frees. */
struct config_server server_set_parse_server(const char *text);

bool server_set_has(const struct server_set *set, const struct config_server *server);

/* Adds a copy of `server`, unless the set already has it. */
void server_set_add(struct server_set *set, const struct config_server *server);
void server_set_remove(struct server_set *set, const struct config_server *server);
void server_set_clear(struct server_set *set);

#endif
