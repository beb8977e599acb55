/* The daemon below its front: the real monitor, and the real stages for each worker. */
#ifndef TESTS_SIM_HOST_H
#define TESTS_SIM_HOST_H

#include "proxy/base/request.h"
#include "tests/sim/world.h"

/*
 * Makes up an export with so many links, and starts the daemon. Only with `may_idle_links` can
 * it have affinity, under which a node that owns none of the few files carries nothing.
 */
void host_begin(unsigned links, bool may_idle_links);
void host_step(void);
void host_end(void);

/* Either way the journal and the write state stay, and nothing else. */
void host_restart(bool orderly);

/* As a reload does. */
void host_set_link_timeout(int64_t timeout);

/* For all schedules from now on. It starts as auto. */
void host_set_write_fence(int64_t bound);

/* Counts the starts. */
unsigned host_run(void);

struct stage *host_worker(unsigned worker);

unsigned host_links_up(void);
bool host_has_given_up_a_link(void);
bool host_has_unresponsive_link(void);
bool host_has_fences(void);
bool host_holds_a_call(void);

#endif
