/*
 * Parses the replies in which Redis describes itself: errors, redirects, CLUSTER SLOTS and INFO. It
 * also maps keys to slots. The code does no I/O, and any thread may call it.
 */
#ifndef PROXY_REDIS_REDIS_REPLY_H
#define PROXY_REDIS_REDIS_REPLY_H

#include <hiredis/hiredis.h>

#include "proxy/config/endpoint.h"

#define REDIS_SLOT_COUNT 16384

unsigned redis_key_slot(const char *key);

/* Returns whether `reply` is an error whose first word is `code`. */
bool redis_reply_is_error(const redisReply *reply, const char *code);

/*
 * Below, `sender` is the node that sent the reply. An empty host in a reply means the host of
 * `sender`. The functions return false if the reply is malformed.
 */

/* Parses a MOVED or ASK error. */
bool redis_reply_parse_redirect(const redisReply *reply, const struct config_endpoint *sender,
				struct config_endpoint *target);

/*
 * These parse one element of a reply to CLUSTER SLOTS: the range of slots and the number of its
 * nodes, and then each node by `index`. Node 0 is the primary.
 */
bool redis_reply_parse_range(const redisReply *range, unsigned *first, unsigned *last,
			     size_t *nodes);
bool redis_reply_range_node(const redisReply *range, size_t index,
			    const struct config_endpoint *sender, struct config_endpoint *node);

/* These read a field of INFO or CLUSTER INFO. A missing or malformed one reads as "" or 0. */
#define REDIS_INFO_VALUE_SIZE 32
const char *redis_reply_info_value(const redisReply *info, const char *field,
				   char value[REDIS_INFO_VALUE_SIZE]);
bool redis_reply_info_equals(const redisReply *info, const char *field, const char *value);
uint64_t redis_reply_info_bytes(const redisReply *info, const char *field);

#endif
