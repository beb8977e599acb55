/*
 * Makes room on a full memcached node by deleting idle values.
 *
 * A node with full disks drops its oldest values, which in a shuffled training epoch would be each
 * value shortly before it is read again. So hosts stop storing before that. For each byte that a
 * host could not store, it deletes up to one byte that nobody has read for `keep`. It finds such
 * values at the start of a metadump, which lists the least recently used ones first.
 *
 * A read renews a value's TTL, so the TTL that is left tells how long the value has been idle.
 * memcached's own time of last access ignores many reads.
 *
 * memcached runs one crawl at a time, and a request for a metadump blocks one of its workers while
 * an earlier one waits for its reader. So a host first takes a lock on the node, and checks that no
 * crawl is running. A host that finds nothing idle says so in the lock's value, which spares the
 * other hosts the search.
 *
 * Only the monitor's thread may call these functions.
 */
#ifndef PROXY_MEMCACHED_MEMCACHED_EVICTOR_H
#define PROXY_MEMCACHED_MEMCACHED_EVICTOR_H

#include "proxy/memcached/memcached.h"
#include "proxy/memcached/memcached_node.h"
#include "proxy/memcached/memcached_reply.h"

#define MEMCACHED_KEY_SIZE 251

/*
 * Returns the size of the value that a line of a metadump describes, and its key, if `policy`
 * allows deleting it at the node's time `now`. Otherwise it returns 0, and `key` is empty unless it
 * has the policy's prefix.
 */
uint64_t memcached_evictor_check_line(const struct memcached_reply *line,
				      const struct memcached_eviction *policy, uint64_t now,
				      char key[MEMCACHED_KEY_SIZE]);

/* Starts, continues or ends the eviction on `node`, and keeps its state in node->evictor. */
void memcached_evictor_tick(struct memcached *memcached, struct memcached_node *node,
			    const struct memcached_eviction *policy, int64_t now);

void memcached_evictor_free(struct memcached_evictor *evictor);

#endif
