/*
 * Serves a client's READ from the block cache, or fetches it and caches the reply. Call it on the
 * stage's worker thread only.
 *
 * A hit needs two things. The metadata cache must have attributes of the file that are valid for
 * this READ, and the NAS's earlier permission for this caller. The index must have all the bytes,
 * of the version that those attributes describe. look_up() checks both and chooses one of the
 * states below, and enter_state() carries it out.
 *
 * These states end with a reply:
 * - READ_HIT: One extent in memory has all the bytes, or the READ begins at or past the end of the
 *   file. The reply points into the cached buffer. If this is the first state, the READ completes
 *   inside cached_read_start(), and nothing is allocated.
 * - READ_GATHER: The bytes are cached, but in several extents or on a disk, or they have just been
 *   read ahead. If a disk read fails, the READ is looked up again.
 * - READ_FETCH: The READ goes to the next stage. Its range is reserved first, so that other READs
 *   of the range wait for this one. If another worker has just reserved it, the READ is looked up
 *   again.
 * - READ_FORWARD: The READ goes to the next stage without a reservation. This is also the way out
 *   of every fault. As in READ_FETCH, the reply is offered to admit_data() if its version has
 *   settled.
 * - READ_BYPASS: The file is under `cache = no`. The READ is passed on, and is not counted.
 *
 * These states wait, and then call look_up() again:
 * - READ_REVALIDATE: The data may be cached, but the attributes or the caller's permission are not
 *   valid. One ACCESS renews both, and costs less than the data. A READ does this at most once.
 * - READ_WAIT_FILL: Another fill is loading the bytes, from the NAS or from a disk. If another
 *   user's rate limit may delay that fill, the READ goes to READ_FORWARD instead.
 * - READ_WAIT_ATTRS: Nothing is known of the file, so there is no version to reserve a range of.
 *   The READ waits if an equal READ is in flight, and otherwise goes on to READ_FORWARD as the one
 *   that others wait for. A READ does this at most once.
 *
 * These are all the reasons for a miss, with the names that `nfsplus trace` shows for them:
 * - MISS_CACHE_OFF (cache-off): See READ_BYPASS. The trace shows this for any READ that went to the
 *   NAS with no other reason.
 * - MISS_CHANGING (changing): This host has a mutation of the file in flight.
 * - MISS_UNKNOWN (unknown): The metadata cache has no attributes of the file.
 * - MISS_NO_TTL (ttl-0): `ttl` is 0, and the attributes were requested before the READ arrived.
 * - MISS_EXPIRED (expired): The attributes are older than `ttl`, or have been invalidated.
 * - MISS_NO_ACCESS (no-access-yet): The NAS has not yet let this caller read this version.
 * - MISS_TOO_YOUNG (too-young): The version has not settled: the file changed so recently that
 *   another change could get the same timestamps.
 * - MISS_OTHER_VERSION (other-version): The cached data is of another version of the file.
 * - MISS_NOT_IN_CACHE (not-in-cache): Some bytes were never read, were evicted, or were dropped
 *   when this host changed the file. Or they were read and not kept: admit_data() found no room in
 *   the cache or in the quota, or block_fill_check_reply() could not tell their version. Or they
 *   are on a disk that is down, are still on their way from the NAS, or lie in more than
 *   PLAN_MAX_PIECES extents. A READ that has been retried more than MAX_RETRIES times gets this
 *   reason too.
 * - MISS_DISK_FAULT (disk-fault): A read from a cache disk failed, timed out, found the disk's
 *   queue full or had a wrong checksum.
 *
 * The first use of data that was read ahead from the NAS counts as a miss too. It has no reason,
 * and its source is `read-ahead`.
 *
 * A READ that is served from the cache after READ_REVALIDATE counts as a hit, and its trace keeps
 * the reason for the ACCESS.
 */
#ifndef PROXY_BLOCKS_CACHED_READ_H
#define PROXY_BLOCKS_CACHED_READ_H

#include "proxy/blocks/blocks_stage.h"

/* Takes over `request`, and may complete it before returning. */
void cached_read_start(struct blocks_stage *stage, struct request *request);

#endif
