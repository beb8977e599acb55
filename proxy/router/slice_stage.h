/*
 * The stage that cuts a large READ or WRITE across links that are idle, and answers it as one. It
 * lies above the commit stage, to which each slice is a write of its own. Its worker's thread.
 */
#ifndef PROXY_ROUTER_SLICE_STAGE_H
#define PROXY_ROUTER_SLICE_STAGE_H

#include "proxy/core/request.h"
#include "proxy/router/link_select.h"

/* How many large calls an export has had in flight lately. All zeros is none. Any thread. */
struct slice_concurrency {
	_Atomic unsigned calls, peak;
	_Atomic int64_t peak_at;
};

/* The chooser is that of the router below. */
struct stage *slice_stage_new(const struct export *export, struct link_selector *selector,
			      struct slice_concurrency concurrency[2], struct stage *next);

#endif
