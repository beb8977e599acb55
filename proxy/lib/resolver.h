/*
 * Resolves host names. Clustered NASes often have a DNS pool: a name that gives only one or a few
 * of its addresses for each query, in rotation or at random. An address_search collects the answers
 * and decides when the set is complete.
 *
 * A resolver looks one name up periodically. getaddrinfo() blocks, so it runs on a workqueue. Only
 * the main thread may use a resolver. Any thread may call the other functions.
 */
#ifndef PROXY_LIB_RESOLVER_H
#define PROXY_LIB_RESOLVER_H

#include <netdb.h>
#include <stdint.h>

#include "proxy/lib/address.h"
#include "proxy/lib/errmsg.h"
#include "proxy/lib/workqueue.h"

#define RESOLVER_MAX_ADDRESSES 256

/* All zeros is a search that has not begun. It holds no pointers, so it may be copied. */
struct address_search {
	union address addresses[RESOLVER_MAX_ADDRESSES]; /* in the order of their discovery */
	size_t count;
	unsigned answers;
	bool is_pool;  /* some answer lacked an address that another one had */
	bool complete; /* more answers are unlikely to bring another address */

	unsigned repeats;     /* answers since the last one with a new address */
	bool out_of_rotation; /* the answers have not been single addresses in a fixed cycle */
};

/* Adds one answer of getaddrinfo(). Returns whether it had a new address. */
bool address_search_add(struct address_search *search, const struct addrinfo *answer);

/*
 * Looks `host` up until its set of addresses is complete, and blocks meanwhile. An ordinary name
 * takes 5 lookups and 40 ms. A pool of 16 takes 35 lookups if it rotates and about 150 if it is
 * random, at 100 a second.
 *
 * search->complete stays false if `time_limit` passes, lookups keep failing or 2,000 are not
 * enough. A lookup that has begun is not interrupted. Behind a caching resolver, a pool looks like
 * an ordinary name with the cached answer.
 *
 * Returns false, and sets `errmsg`, if no address was found.
 */
bool resolver_find_addresses(const char *host, int64_t time_limit, struct address_search *search,
			     struct errmsg *errmsg);

struct resolver {
	/*
	 * The owner sets these fields and zeroes the rest. resolved() is called after each
	 * successful lookup. The resolver must not be freed while `busy` is set.
	 */
	const char *host;
	struct workqueue *workqueue;
	void (*resolved)(struct resolver *resolver, const struct addrinfo *addresses);

	struct errmsg errmsg; /* why the last lookup failed, or empty */

	bool busy, has_resolved;
	int64_t due_at;
	struct addrinfo *addresses;
	int error;
};

/* Starts a lookup if one is due. */
void resolver_tick(struct resolver *resolver, int64_t now);

#endif
