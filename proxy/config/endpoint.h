/*
 * Endpoints, which are a host with a port, and the value types of `servers` and `memcached` in
 * [cluster]. Nothing here calls the resolver. Any thread may call these functions.
 */
#ifndef PROXY_CONFIG_ENDPOINT_H
#define PROXY_CONFIG_ENDPOINT_H

#include "proxy/config/config.h"
#include "proxy/config/value.h"

#define ENDPOINT_TEXT_SIZE (CONFIG_HOST_SIZE + sizeof("[]:65535"))

/* The field is a struct config_endpoints, which is empty for "none". */
extern const struct value_type endpoint_redis_type, endpoint_memcached_type;

/*
 * Fills in an endpoint. Returns false unless `host` is an address or a valid host name, and `port`
 * is from 1 to 65535.
 */
bool endpoint_set(struct config_endpoint *endpoint, const char *host, size_t length, uint64_t port);

bool endpoint_equal(const struct config_endpoint *a, const struct config_endpoint *b);

/* Writes HOST:PORT into text, with an IPv6 address in brackets, and returns text. */
const char *endpoint_format(const struct config_endpoint *endpoint, char text[ENDPOINT_TEXT_SIZE]);

#endif
