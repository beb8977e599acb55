/*
 * Invalidation for one export. The workers use `shared`, and only the main thread the rest and
 * these functions.
 */
#ifndef PROXY_INVALIDATION_INVAL_EXPORT_H
#define PROXY_INVALIDATION_INVAL_EXPORT_H

#include "proxy/invalidation/inval_stage.h"
#include "proxy/invalidation/inval_state.h"
#include "proxy/invalidation/subscriber.h"

/* inval_export_tick() is called at this interval. */
#define INVAL_TICK (100 * MILLISECOND)

struct inval_export {
	const struct export *export;
	struct inval_stream stream;
	struct inval_shared shared;
	struct lease lease;
	struct publisher publisher;
	struct subscriber subscriber;
	uint64_t lease_checks; /* invalidations of what this host had cached under a lease */
};

/* Resumes from `saved`. The client of `cluster` on `base` sends the commands. */
struct inval_export *inval_export_new(struct cluster *cluster, struct event_base *base,
				      struct inval_caches caches,
				      const struct inval_saved_stream *saved);

/* Frees `inval`, and returns the state from which the next run resumes. */
struct inval_saved_stream inval_export_free(struct inval_export *inval);

/* Without `may_apply`, this only publishes. */
void inval_export_tick(struct inval_export *inval, bool may_apply);

#endif
