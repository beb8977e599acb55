#include "proxy/core/waitq.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

struct waitq_entry {
	TAILQ_ENTRY(waitq_entry) entry;
	struct inflight_waiter waiter;
	struct request *request;
	request_callback *resume;
	void *context;
};

TAILQ_HEAD(waitq_list, waitq_entry);

struct waitq {
	struct inflight_table *inflight;
	struct mailbox *mailbox;
	atomic_bool wake_posted;
	struct waitq_list entries;
};

struct waitq *
waitq_new(struct mailbox *mailbox, struct inflight_table *inflight)
{
	struct waitq *waitq = NEW(struct waitq);

	waitq->inflight = inflight;
	waitq->mailbox = mailbox;
	TAILQ_INIT(&waitq->entries);
	return waitq;
}

/*
 * Resumes the woken requests, or all if `stopping`. It works on a detached list, because a resumed
 * request may wait again.
 */
static void
resume_waiters(struct waitq *waitq, bool stopping)
{
	struct waitq_list entries = TAILQ_HEAD_INITIALIZER(entries);
	struct waitq_entry *waiting;

	TAILQ_CONCAT(&entries, &waitq->entries, entry);
	while ((waiting = TAILQ_FIRST(&entries)) != NULL) {
		TAILQ_REMOVE(&entries, waiting, entry);
		if (!stopping && !waiting->waiter.woken) {
			TAILQ_INSERT_TAIL(&waitq->entries, waiting, entry);
			continue;
		}
		inflight_remove_waiter(waitq->inflight, &waiting->waiter);
		waiting->request->outcome = stopping ? OUTCOME_STOPPED : OUTCOME_REPLIED;
		waiting->resume(waiting->request, waiting->context);
		free(waiting);
	}
}

void
waitq_free(struct waitq *waitq)
{
	resume_waiters(waitq, true);
	mailbox_flush(waitq->mailbox, waitq);
	free(waitq);
}

static void
on_wake(void *argument)
{
	struct waitq *waitq = argument;

	waitq->wake_posted = false;
	resume_waiters(waitq, false);
}

/*
 * Runs on the thread that ends the call. One message serves all waiters that are woken before
 * on_wake() runs.
 */
static void
post_wake(void *argument)
{
	struct waitq *waitq = argument;

	if (!atomic_exchange(&waitq->wake_posted, true))
		mailbox_post(waitq->mailbox, on_wake, waitq);
}

bool
waitq_wait_or_begin(struct waitq *waitq, uint64_t key, struct request *request,
		    request_callback *resume, void *context)
{
	struct waitq_entry *waiting = must(malloc(sizeof(*waiting)));

	*waiting = (struct waitq_entry){ .waiter = { .wake = post_wake, .context = waitq },
					 .request = request,
					 .resume = resume,
					 .context = context };
	if (!inflight_wait_or_begin(waitq->inflight, key, &waiting->waiter)) {
		free(waiting);
		return false;
	}
	TAILQ_INSERT_TAIL(&waitq->entries, waiting, entry);
	return true;
}
