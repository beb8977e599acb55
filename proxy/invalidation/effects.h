/* What a mutation has changed or may have, as news. Pure. */
#ifndef PROXY_INVALIDATION_EFFECTS_H
#define PROXY_INVALIDATION_EFFECTS_H

#include "nfs/reply.h"
#include "proxy/invalidation/news.h"

struct effects {
	struct news news[6];
	size_t count;
};

struct mutation_facts {
	struct call *call;
	struct reply *reply;        /* NULL if there is none, or none yet */
	const struct handle *named; /* as for metacache_end_mutation() */
	bool in_doubt;              /* an attempt without a reply may have been carried out */
	bool contested;             /* another mutation of one of its names overlapped it */
};

struct effects effects_of(const struct mutation_facts *facts);

#endif
