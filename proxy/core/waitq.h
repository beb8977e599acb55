/*
 * A wait queue parks the requests of one stage until a call in the in-flight table ends, and then
 * resumes them on their own worker. Only that worker's thread may use the queue.
 */
#ifndef PROXY_CORE_WAITQ_H
#define PROXY_CORE_WAITQ_H

#include "proxy/core/inflight.h"
#include "proxy/core/request.h"
#include "proxy/lib/mailbox.h"

struct waitq;

/* `mailbox` is the worker's. */
struct waitq *waitq_new(struct mailbox *mailbox, struct inflight_table *inflight);

/* Resumes all waiting requests with OUTCOME_STOPPED, and frees the queue. */
void waitq_free(struct waitq *waitq);

/*
 * If a call with `key` is in flight, parks `request` and returns true; `resume` runs after that
 * call has ended. Otherwise begins such a call, which the caller must end with inflight_end(), and
 * returns false.
 */
bool waitq_wait_or_begin(struct waitq *waitq, uint64_t key, struct request *request,
			 request_callback *resume, void *context);

#endif
