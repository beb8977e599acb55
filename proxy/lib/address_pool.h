/*
 * Collects the addresses of a host name from the answers of getaddrinfo(). Clustered NASes often
 * have a DNS pool: a name that gives only one or a few of its addresses for each query, in rotation
 * or at random. An address_search decides when the set is complete, and an address_pool follows
 * such a set as it changes. These functions make no query and take no lock, so any thread may call
 * them for a struct of its own.
 */
#ifndef PROXY_LIB_ADDRESS_POOL_H
#define PROXY_LIB_ADDRESS_POOL_H

#include <netdb.h>
#include <stdint.h>

#include "proxy/lib/address.h"

#define POOL_MAX_ADDRESSES 256

/* All zeros is a search that has not begun. It holds no pointers, so it may be copied. */
struct address_search {
	union address addresses[POOL_MAX_ADDRESSES]; /* in the order of their discovery */
	size_t count;
	unsigned answers;
	bool is_pool;  /* some answer lacked an address that another one had */
	bool complete; /* more answers are unlikely to bring another address */

	unsigned repeats;     /* answers since the last one with a new address */
	bool out_of_rotation; /* the answers have not been single addresses in a fixed cycle */
};

/* Adds one answer of getaddrinfo(). Returns whether it had a new address. */
bool address_search_add(struct address_search *search, const struct addrinfo *answer);

/* Returns the family of all addresses, or AF_UNSPEC. Asking for one family halves the queries. */
int address_search_family(const struct address_search *search);

/*
 * The addresses that a name gives over time, which may be through a caching resolver. An ordinary
 * name is a pool whose answers are all the same. All zeros is an empty pool.
 */
struct address_pool {
	struct address_search search; /* counts only answers that differ from the one before */
	struct pool_member {
		int64_t seen_at;
		unsigned seen_in;      /* the value of search.answers then */
	} members[POOL_MAX_ADDRESSES]; /* indexed like search.addresses */
	size_t answer_size;            /* of the last answer */
	unsigned unchanged;            /* how often that has been repeated */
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

/*
 * Returns how long to wait for the next lookup. It is partly random, because two hosts that asked a
 * rotating pool in step would each see only every other address.
 */
int64_t address_pool_lookup_delay(const struct address_pool *pool, int64_t now);

#endif
