/*
 * Invalidation for one export. It ties the export's stream, stages, publisher and subscriber
 * together, applies received events to the export's caches, and reports their state. Only the main
 * thread may call these functions.
 */
#ifndef PROXY_INVALIDATION_INVAL_EXPORT_H
#define PROXY_INVALIDATION_INVAL_EXPORT_H

#include <jansson.h>

#include "proxy/invalidation/inval_stage.h"
#include "proxy/invalidation/inval_state.h"
#include "proxy/invalidation/subscriber.h"

struct blocks;

struct inval_export {
	const struct export *export;
	struct meta_export *meta_export;
	struct blocks *blocks;

	struct inval_stream stream;
	struct inval_shared shared;
	struct publisher publisher;
	struct subscriber subscriber;
};

/*
 * Resumes from the export's entry in `saved_state`. If the last run may have left events
 * unpublished, this asks all hosts for a full recheck.
 */
struct inval_export *inval_export_new(struct cluster *cluster, struct event_base *base,
				      const struct export *export, struct meta_export *meta_export,
				      struct blocks *blocks, const struct inval_state *saved_state);

/*
 * Frees `inval`, and returns the state from which the next run resumes. The export's stages must be
 * destroyed, and no Redis command may be in flight.
 */
struct inval_saved_stream inval_export_free(struct inval_export *inval);

/* Returns the export's item of `cluster.invalidation` in the status, and appends to `warnings`. */
json_t *inval_export_report(const struct inval_export *inval, json_t *warnings);

#endif
