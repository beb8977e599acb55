/*
 * Resolves one host name periodically. getaddrinfo() blocks, so it runs on a workqueue. Only the
 * main thread may use a resolver.
 */
#ifndef PROXY_LIB_RESOLVER_H
#define PROXY_LIB_RESOLVER_H

#include <netdb.h>
#include <stdint.h>

#include "proxy/lib/errmsg.h"
#include "proxy/lib/workqueue.h"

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
