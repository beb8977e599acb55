/* What a mutation has changed or may have, as news. Pure. */
#ifndef PROXY_INVALIDATION_INVAL_EFFECTS_H
#define PROXY_INVALIDATION_INVAL_EFFECTS_H

#include "nfs/reply.h"
#include "proxy/invalidation/inval_event.h"

struct inval_effects {
	struct inval_event events[6];
	size_t count;
};

struct inval_mutation_result {
	struct call *call;
	struct reply *reply;               /* NULL if there is none, or none yet */
	const struct handle *name_handles; /* as for metacache_end_mutation() */
	bool in_doubt;   /* an attempt without a reply may have been carried out */
	bool name_raced; /* another mutation of one of its names overlapped it */
};

struct inval_effects inval_effects_of(const struct inval_mutation_result *result);

#endif
