/* Where one stage's requests wait for calls that others have in flight. Its worker's thread. */
#ifndef PROXY_CORE_WAITQ_H
#define PROXY_CORE_WAITQ_H

#include <event2/event.h>

#include "proxy/core/inflight.h"
#include "proxy/core/request.h"

struct waitq;

struct waitq *waitq_new(struct event_base *base, struct inflight_table *inflight);

/* Resumes those who wait, with OUTCOME_STOPPED set. */
void waitq_free(struct waitq *waitq);

/*
 * Returns true if the request now waits, and will be given to `resume` when the call with this key
 * has landed. Otherwise the caller leads that call, and must call inflight_end().
 */
bool waitq_wait_or_begin(struct waitq *waitq, uint64_t key, struct request *request,
			 request_callback *resume, void *context);

#endif
