/*
 * This stage cuts a large READ or WRITE into slices, sends them over idle links in parallel, and
 * joins the replies. A program with only one call in flight thus gets the speed of all links. Calls
 * stay whole when there are enough of them to fill the links, and so do those of warm-ups and
 * prefetches.
 *
 * A call that is larger than its `max_transfer` is always cut, and its slices go out together, as a
 * direct mount's calls would.
 *
 * The stage lies above the commit stage, which treats each slice as a WRITE of its own. A stage
 * runs on its worker's thread.
 */
#ifndef PROXY_ROUTER_SLICE_STAGE_H
#define PROXY_ROUTER_SLICE_STAGE_H

#include "proxy/core/request.h"
#include "proxy/router/link_select.h"

/* All workers count an export's large calls in flight, and their peak, here. It starts zeroed. */
struct slice_concurrency {
	_Atomic unsigned calls, peak;
	_Atomic int64_t peak_at;
};

/* `selector` is the router's. `concurrency` has one element for READs and one for WRITEs. */
struct stage *slice_stage_new(const struct export *export, struct link_selector *selector,
			      struct slice_concurrency concurrency[2], struct stage *next);

#endif
