/*
 * Keeps a user who is under a ceiling from slowing others through the cache: no other reader waits
 * for its fetches, and they take only a little of the room for read-ahead. Its worker's thread.
 */
#ifndef PROXY_BLOCKS_FILL_THROTTLE_H
#define PROXY_BLOCKS_FILL_THROTTLE_H

#include "proxy/blocks/blocks_stage.h"

/* A number for the caller if a user's or a group's ceiling applies to it, and else 0. */
uint32_t block_fill_throttle_id(const struct blocks_stage *stage, const struct request *request);

/* Makes a ticket that holds the brake. Its top bit is clear. */
uint64_t make_fill_id(uint64_t serial, uint32_t throttle_id);

/* Whether that ticket's fetch may be held up by a ceiling on some other user. */
bool block_fill_is_throttled(const struct blocks_stage *stage, uint64_t fill_id,
			     const struct request *request);

/* Whether the caller may start another fill. */
bool block_fill_user_has_room(const struct blocks_stage *stage, const struct request *request);

/* Notes that a fill from the NAS has begun, or with a negative size that it has ended. */
void count_throttled_bytes(const struct blocks_stage *stage, uint64_t fill_id, int64_t size);

#endif
