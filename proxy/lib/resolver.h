/* Looks up a host name again and again, off the event loop. Main thread. */
#ifndef PROXY_LIB_RESOLVER_H
#define PROXY_LIB_RESOLVER_H

#include <netdb.h>
#include <stdint.h>

#include "proxy/lib/errmsg.h"
#include "proxy/lib/workqueue.h"

struct resolver {
	/* Set by the owner, which must keep the resolver until the jobs have finished. */
	const char *host;
	struct workqueue *workqueue;
	void (*resolved)(struct resolver *resolver, const struct addrinfo *addresses);

	struct errmsg errmsg; /* of the last look-up; empty if it worked */

	bool busy, has_resolved;
	int64_t due_at;
	struct addrinfo *addresses;
	int error;
};

void resolver_tick(struct resolver *resolver, int64_t now);

#endif
