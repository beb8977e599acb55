/*
 * Runs fills, which bring a reserved range into the block cache from the NAS or from a disk.
 * Read-ahead and preloads start theirs with block_fill_start(). A client's READ that misses is its
 * own fill, and uses only the helpers here. Call these functions on the stage's worker thread only.
 *
 * Each fill has an id, which is its key in the in-flight table and is stored in its placeholder.
 * The id also contains a throttle id, which identifies the fill's user if that user is under a rate
 * limit. This keeps such a user from slowing others down through the cache: no other user waits for
 * these fills, and they get only part of the room for read-ahead.
 */
#ifndef PROXY_BLOCKS_BLOCK_FILL_H
#define PROXY_BLOCKS_BLOCK_FILL_H

#include "proxy/blocks/admit.h"

typedef void block_fill_callback(void *context, struct load_result result);

/* Returns a number for the request's user if a user's or group's rate limit applies, and else 0. */
uint32_t block_fill_throttle_id(const struct blocks_stage *stage, const struct request *request);

/* Returns whether the rate limit of a user other than the request's may delay the fill. */
bool block_fill_is_throttled(const struct blocks_stage *stage, uint64_t fill_id,
			     const struct request *request);

/* Returns whether the request's user may start another fill. Only a rate limit can prevent that. */
bool block_fill_user_has_room(const struct blocks_stage *stage, const struct request *request);

/*
 * Registers a new fill in the in-flight table, and returns its id. The id is never 0, and its top
 * bit is clear. The caller must end it with inflight_end(), which wakes its waiters.
 */
uint64_t block_fill_register(struct blocks_stage *stage, uint32_t throttle_id);

/*
 * Makes `request` wait for a fill, as waitq_wait_or_begin() does. Returns false, and does not call
 * `resume`, if the fill has already ended.
 */
bool block_fill_wait(struct blocks_stage *stage, uint64_t fill_id, struct request *request,
		     request_callback *resume, void *context);

/* Returns the range of a READ, at the version in `view` and cut off at the file's end. */
struct cache_range block_fill_read_range(const struct blocks_stage *stage,
					 const struct request *request,
					 const struct file_view *view);

/*
 * Returns whether a READ's reply has data of the version that the metadata cache now has for the
 * file. If so, `range` describes the data, and `view` is as of `sent_at`. The caller must still
 * check view->settled before it caches the data.
 */
bool block_fill_check_reply(const struct blocks_stage *stage, struct request *request,
			    int64_t sent_at, struct file_view *view, struct cache_range *range);

/*
 * Calls admit_reserve(), and after RESERVE_OK fetches the reserved range with the credential of
 * `cause`. `done` may be NULL. It is called once if the result is RESERVE_OK, possibly before this
 * function returns.
 */
enum reserve_status block_fill_start(struct blocks_stage *stage, const struct request *cause,
				     struct fill_spec spec, struct fill_reservation *reservation,
				     block_fill_callback *done, void *context);

#endif
