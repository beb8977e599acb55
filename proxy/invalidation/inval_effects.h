/*
 * Derives the invalidation events for a mutation, from its call and its reply. When the outcome or
 * the affected object is unknown, the events cover whatever may have changed. The code has no
 * state, and any thread may call it.
 */
#ifndef PROXY_INVALIDATION_INVAL_EFFECTS_H
#define PROXY_INVALIDATION_INVAL_EFFECTS_H

#include "nfs/reply.h"
#include "proxy/invalidation/inval_event.h"

/* A RENAME has the most events: two for each directory, and one for each of two objects. */
struct inval_effects {
	struct inval_event events[6];
	size_t count;
};

struct inval_mutation_result {
	struct call *call;
	struct reply *reply;               /* NULL if there is no reply, or none yet */
	const struct handle *name_handles; /* as for metacache_end_mutation() */
	bool in_doubt;                     /* an attempt that got no reply may have been executed */
	bool name_raced;   /* another mutation of the same name overlapped this one */
	bool only_guarded; /* as in struct request_mutation */
	int64_t sent_at;
};

struct inval_effects inval_effects_of(const struct inval_mutation_result *result);

#endif
