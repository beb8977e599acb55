/* When a call that changes nothing is sent a second time while the first is still out. Pure. */
#ifndef PROXY_ROUTER_HEDGE_H
#define PROXY_ROUTER_HEDGE_H

#include <stdbool.h>
#include <stdint.h>

#include "proxy/router/node_select.h"

/* Hedges cost at most 5% of the bytes of all calls, plus one call. All zeros is a fresh start. */
struct hedge_budget {
	int64_t credit;
};

void hedge_add_credit(struct hedge_budget *budget, uint32_t bytes);
bool hedge_has_credit(const struct hedge_budget *budget);
void hedge_charge(struct hedge_budget *budget, uint32_t bytes);

/* How long a call on this link may take before it is late. */
int64_t hedge_delay(const struct link_candidate *link, uint32_t bytes);

/* And for how long the link may send nothing at all, however many calls are ahead. */
int64_t hedge_idle_delay(const struct link_candidate *link, uint32_t bytes);

/* The same if it stopped within a reply, which no disk explains: two fifths as long. */
int64_t hedge_mid_reply_delay(int64_t idle_delay);

#endif
