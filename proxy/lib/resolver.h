/*
 * Resolves host names. Clustered NASes often have a DNS pool: a name that gives only one or a few
 * of its addresses for each query, in rotation or at random. An address_search collects the answers
 * and decides when the set is complete. An address_pool follows such a set as it changes.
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

/*
 * The addresses that a name gives over time, which may be through a caching resolver. An ordinary
 * name is a pool whose answers are all the same. All zeros is an empty pool.
 */
struct address_pool {
	struct address_search search; /* counts only answers that differ from the one before */
	struct pool_member {
		int64_t seen_at;
		unsigned seen_in;          /* the value of search.answers then */
	} members[RESOLVER_MAX_ADDRESSES]; /* indexed like search.addresses */
	size_t answer_size;                /* of the last answer */
	unsigned unchanged;                /* how often that has been repeated */
	int64_t changed_at, changed_before_at, grown_at;
};

/* Adds one answer of getaddrinfo(), and forgets the addresses that the name no longer gives. */
void address_pool_add(struct address_pool *pool, const struct addrinfo *answer, int64_t now);

/* Returns when the name last gave the address, or 0 if the pool does not have it. */
int64_t address_pool_seen_at(const struct address_pool *pool, const union address *address);

/* Returns whether the next few lookups are likely to bring more addresses. */
bool address_pool_is_growing(const struct address_pool *pool, int64_t now);

/* Returns the address family that the next lookup is to ask for, or AF_UNSPEC. */
int address_pool_family(const struct address_pool *pool, int64_t now);

/* Returns how long to wait for the next lookup. It is spread at random, to keep hosts apart. */
int64_t address_pool_lookup_delay(const struct address_pool *pool, int64_t now);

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
