/* What the engine says of itself: its slots, its redirects, its errors and INFO. Pure. */
#ifndef PROXY_CLUSTER_REPLIES_H
#define PROXY_CLUSTER_REPLIES_H

#include <hiredis/hiredis.h>

#include "proxy/config/endpoints.h"

#define SLOT_COUNT 16384

unsigned slot_of(const char *key);

/* Whether it is an error whose first word is `code`. */
bool reply_is_error(const redisReply *reply, const char *code);

/* A node that names no host means its own, which is that of `speaker`. */

/* Of MOVED or ASK. */
bool reply_redirect(const redisReply *reply, const struct config_endpoint *speaker,
		    struct config_endpoint *target);

/* Of an element of CLUSTER SLOTS. Its nodes begin with the primary, at index 0. */
bool reply_range(const redisReply *range, unsigned *first, unsigned *last, size_t *nodes);
bool reply_range_node(const redisReply *range, size_t index, const struct config_endpoint *speaker,
		      struct config_endpoint *node);

/* Of INFO or CLUSTER INFO. A field that is missing or makes no sense is empty, or 0. */
#define REPLY_WORD_SIZE 32
const char *reply_word(const redisReply *info, const char *field, char word[REPLY_WORD_SIZE]);
bool reply_says(const redisReply *info, const char *field, const char *word);
uint64_t reply_bytes(const redisReply *info, const char *field);

#endif
