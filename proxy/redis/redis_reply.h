/* What the engine says of itself: its slots, its redirects, its errors and INFO. Pure. */
#ifndef PROXY_REDIS_REDIS_REPLY_H
#define PROXY_REDIS_REDIS_REPLY_H

#include <hiredis/hiredis.h>

#include "proxy/config/endpoint.h"

#define REDIS_SLOT_COUNT 16384

unsigned redis_key_slot(const char *key);

/* Whether it is an error whose first word is `code`. */
bool redis_reply_is_error(const redisReply *reply, const char *code);

/* A node that names no host means its own, which is that of `speaker`. */

/* Of MOVED or ASK. */
bool redis_reply_parse_redirect(const redisReply *reply, const struct config_endpoint *sender,
				struct config_endpoint *target);

/* Of an element of CLUSTER SLOTS. Its nodes begin with the primary, at index 0. */
bool redis_reply_parse_range(const redisReply *range, unsigned *first, unsigned *last,
			     size_t *nodes);
bool redis_reply_range_node(const redisReply *range, size_t index,
			    const struct config_endpoint *sender, struct config_endpoint *node);

/* Of INFO or CLUSTER INFO. A field that is missing or makes no sense is empty, or 0. */
#define REDIS_INFO_VALUE_SIZE 32
const char *redis_reply_info_value(const redisReply *info, const char *field,
				   char value[REDIS_INFO_VALUE_SIZE]);
bool redis_reply_info_equals(const redisReply *info, const char *field, const char *value);
uint64_t redis_reply_info_bytes(const redisReply *info, const char *field);

#endif
