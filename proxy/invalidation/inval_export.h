/* One export's part in invalidation, and what the status says of it. Main thread. */
#ifndef PROXY_INVALIDATION_INVAL_EXPORT_H
#define PROXY_INVALIDATION_INVAL_EXPORT_H

#include <jansson.h>

#include "proxy/invalidation/inval_stage.h"
#include "proxy/invalidation/inval_state.h"
#include "proxy/invalidation/subscriber.h"

struct inval_export {
	struct inval_stream stream;
	struct inval_shared shared;
	struct publisher publisher;
	struct subscriber subscriber;
};

struct inval_export *inval_export_new(struct cluster *cluster, struct event_base *base,
				      struct subscriber_target target,
				      const struct inval_state *saved_state);

/* Once its stages are gone and no command is in flight. Returns where the next run goes on. */
struct inval_saved_stream inval_export_free(struct inval_export *inval);

json_t *inval_export_report(const struct inval_export *inval, json_t *warnings);

#endif
