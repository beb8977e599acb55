/* The type of `servers` in [cluster]: hosts, each with a port. It asks no resolver. Any thread. */
#ifndef PROXY_CONFIG_ENDPOINT_H
#define PROXY_CONFIG_ENDPOINT_H

#include "proxy/config/config.h"
#include "proxy/config/value.h"

#define ENDPOINT_TEXT_SIZE (CONFIG_HOST_SIZE + sizeof("[]:65535"))

/* For a struct config_endpoints. */
extern const struct value_type endpoint_list_type;

/* Returns false unless the host is an address or a host name, and the port is one. */
bool endpoint_set(struct config_endpoint *endpoint, const char *host, size_t length, uint64_t port);

bool endpoint_equal(const struct config_endpoint *a, const struct config_endpoint *b);

/* Returns text. */
const char *endpoint_format(const struct config_endpoint *endpoint, char text[ENDPOINT_TEXT_SIZE]);

#endif
