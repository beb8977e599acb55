/*
 * Resolves host names with getaddrinfo(), which blocks. resolver_find_addresses() waits for all
 * addresses of a name, so no event loop may call it. A struct resolver looks one name up
 * periodically on a workqueue, and only the main thread may use it.
 */
#ifndef PROXY_LIB_RESOLVER_H
#define PROXY_LIB_RESOLVER_H

#include <netdb.h>
#include <stdint.h>

#include "proxy/lib/address_pool.h"
#include "proxy/lib/errmsg.h"
#include "proxy/lib/workqueue.h"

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
	 * successful lookup. done() may be NULL, and is called last after every lookup. The
	 * resolver must not be freed while `busy` is set, which it is not in done().
	 */
	const char *host;
	struct workqueue *workqueue;
	void (*resolved)(struct resolver *resolver, const struct addrinfo *addresses);
	void (*done)(struct resolver *resolver);
	int family; /* of the addresses to ask for, or AF_UNSPEC; may change unless `busy` is set */

	struct errmsg errmsg; /* why the last lookup failed, or empty */

	bool busy, has_resolved;
	int64_t due_at; /* the owner may change this */
	struct addrinfo *addresses;
	int error;
};

/* Starts a lookup if one is due. */
void resolver_tick(struct resolver *resolver, int64_t now);

#endif
