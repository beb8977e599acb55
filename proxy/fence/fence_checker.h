/*
 * Gathers evidence for the fences whose connection is closed, so that no reply can end them.
 *
 * It connects to the node from the old connection's port. The node must drop the old connection to
 * accept that, and so takes no late packet of it. Then it asks the node about every file and
 * directory that the abandoned calls would change. Once the node has gone on answering for
 * FENCE_CHECK_TIME, it has worked through what it had queued before. A node that stalls answers
 * nothing, and that time does not pass for it. Main thread.
 */
#ifndef PROXY_FENCE_FENCE_CHECKER_H
#define PROXY_FENCE_FENCE_CHECKER_H

#include <event2/event.h>

#include "proxy/fence/fences.h"

#define FENCE_CHECK_TIME (3 * SECOND)

struct fence_checker;

struct fence_checker *fence_checker_new(struct event_base *base, const struct export *export);
void fence_checker_free(struct fence_checker *checker);

/* Is due about four times a second. */
void fence_checker_tick(struct fence_checker *checker, int64_t now);

#endif
