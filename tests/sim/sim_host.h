/* Runs the daemon without its front: the real monitor, and the real stages for each worker. */
#ifndef TESTS_SIM_SIM_HOST_H
#define TESTS_SIM_SIM_HOST_H

#include "proxy/core/request.h"
#include "tests/sim/sim.h"

/*
 * Configures an export with `links` links and random settings, and starts the daemon. Affinity
 * routing is chosen only if `may_idle_links` is set, because it leaves a node idle if that node
 * owns none of the few files.
 */
void sim_host_begin(unsigned links, bool may_idle_links);
void sim_host_step(void);
void sim_host_end(void);

/* Restarts or crashes the daemon. Only the journal, the write state and the history survive. */
void sim_host_restart(bool orderly);

/* Changes link_timeout as a reload would. */
void sim_host_set_link_timeout(int64_t timeout);

/* Sets write_fence for all later schedules. The initial value is auto. */
void sim_host_set_write_fence(int64_t bound);

/* Returns how many times the daemon has started in this schedule. */
unsigned sim_host_run(void);

struct stage *sim_host_worker(unsigned worker);

unsigned sim_host_links_up(void);
bool sim_host_has_unusable_link(void);
bool sim_host_has_unresponsive_link(void);
bool sim_host_has_fences(void);
bool sim_host_has_fenced_call(void);

#endif
