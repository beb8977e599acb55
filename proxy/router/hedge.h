/*
 * A *hedge* is a second attempt, on another link, at a call that changes nothing and is late. The
 * first reply wins. This module says when a call is late, and limits the extra traffic.
 *
 * Each worker has its own budget. The functions use no other state, and no clock.
 */
#ifndef PROXY_ROUTER_HEDGE_H
#define PROXY_ROUTER_HEDGE_H

#include <stdbool.h>
#include <stdint.h>

#include "proxy/router/node_select.h"

/*
 * Each answered call earns credit, and each hedge spends its size. Hedges thus add at most 5% to
 * the bytes of all calls, plus one call. A new budget is all zeros.
 */
struct hedge_budget {
	int64_t credit;
};

void hedge_add_credit(struct hedge_budget *budget, uint32_t bytes);
bool hedge_has_credit(const struct hedge_budget *budget);
void hedge_charge(struct hedge_budget *budget, uint32_t bytes);

/* Returns how long a call may take before it is late, given the queue and rate of `link`. */
int64_t hedge_delay(const struct link_candidate *link, uint32_t bytes);

/* Returns how long `link` may receive nothing before the call is late, whatever its queue. */
int64_t hedge_idle_delay(const struct link_candidate *link, uint32_t bytes);

/*
 * Returns the shorter idle delay for a link that stops in the middle of a reply, which a slow disk
 * cannot explain.
 */
int64_t hedge_mid_reply_delay(int64_t idle_delay);

#endif
