/* Which stages an export's calls pass, and the state that those share among workers. Main thread.
 */
#ifndef PROXY_DAEMON_PIPELINE_H
#define PROXY_DAEMON_PIPELINE_H

#include <event2/event.h>

#include "proxy/base/request.h"
#include "proxy/state/export.h"

struct pipeline {
	struct export *export;
	unsigned workers;
	struct ledger *ledger;
};

void pipeline_init(struct pipeline *pipeline, struct export *export, unsigned workers);
void pipeline_clear(struct pipeline *pipeline);

/* Makes one worker's chain of stages, and returns the first. */
struct stage *pipeline_build(struct pipeline *pipeline, struct event_base *base);

#endif
