/*
 * Ends the fences whose connection is closed, and which therefore can get no reply.
 *
 * The checker connects to the node from the old connection's address and port. To accept that, the
 * node must drop the old connection, so it will take no late packet from it. The checker then
 * queries each file and directory that the abandoned calls would change, in rounds. Once the node
 * has answered for FENCE_CHECK_TIME, it is assumed to have finished whatever it had queued before.
 * Time in which the node does not answer is not counted, so a stalled node ends no fence.
 *
 * Only the main thread may call these functions.
 */
#ifndef PROXY_FENCE_FENCE_CHECKER_H
#define PROXY_FENCE_FENCE_CHECKER_H

#include <event2/event.h>

#include "proxy/fence/fences.h"

#define FENCE_CHECK_TIME (3 * SECOND)

struct fence_checker;

struct fence_checker *fence_checker_new(struct event_base *base, const struct export *export);
void fence_checker_free(struct fence_checker *checker);

/* The caller runs this about four times a second. Each tick can start one round. */
void fence_checker_tick(struct fence_checker *checker, int64_t now);

#endif
