/* Measures the load on one Redis node, from its INFO, once a second. */
#ifndef WRITERS_REDIS_LOAD_H
#define WRITERS_REDIS_LOAD_H

#include <jansson.h>

#include "proxy/redis/redis.h"

struct redis_load;

/* Starts to measure the node that has `key`. The result lasts until the program ends. */
struct redis_load *redis_load_start(struct redis *redis, struct event_base *base, const char *key);

/* Returns the mean of each rate, and its peak in any one second. */
json_t *redis_load_report(const struct redis_load *load);

#endif
