/* The daemon below its front: the real monitor, and the real stages for each worker. */
#ifndef TESTS_SIM_SIM_HOST_H
#define TESTS_SIM_SIM_HOST_H

#include "proxy/core/request.h"
#include "tests/sim/sim.h"

/*
 * Makes up an export with so many links, and starts the daemon. Only with `may_idle_links` can
 * it have affinity, under which a node that owns none of the few files carries nothing.
 */
void sim_host_begin(unsigned links, bool may_idle_links);
void sim_host_step(void);
void sim_host_end(void);

/* Either way the journal and the write state stay, and nothing else. */
void sim_host_restart(bool orderly);

/* As a reload does. */
void sim_host_set_link_timeout(int64_t timeout);

/* For all schedules from now on. It starts as auto. */
void sim_host_set_write_fence(int64_t bound);

/* Counts the starts. */
unsigned sim_host_run(void);

struct stage *sim_host_worker(unsigned worker);

unsigned sim_host_links_up(void);
bool sim_host_has_unusable_link(void);
bool sim_host_has_unresponsive_link(void);
bool sim_host_has_fences(void);
bool sim_host_has_fenced_call(void);

#endif
