/* Invalidation for one export. The workers use `shared`, and only the main thread the rest. */
#ifndef PROXY_INVALIDATION_INVAL_EXPORT_H
#define PROXY_INVALIDATION_INVAL_EXPORT_H

#include "proxy/invalidation/inval_stage.h"
#include "proxy/invalidation/subscriber.h"

struct inval_export {
	const struct export *export;
	struct inval_stream stream;
	struct inval_shared shared;
	struct publisher publisher;
	struct subscriber subscriber;
};

#endif
