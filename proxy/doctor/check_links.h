/*
 * Checks the links to the NAS: whether each reaches its server, its MTU, and its return path. Only
 * the main thread calls these functions.
 */
#ifndef PROXY_DOCTOR_CHECK_LINKS_H
#define PROXY_DOCTOR_CHECK_LINKS_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"
#include "proxy/doctor/ip_route.h"
#include "proxy/doctor/tcp_probe.h"

struct link_facts {
	const char *export;
	const char *unresolved_host; /* a name without an address, or NULL; see `reason` */
	const char *state, *reason;  /* from the daemon; `state` is NULL without it */
	bool probed;                 /* `probe` is to be run */
	bool port_guessed;           /* the conf file sets no port, so 2049 is tried */
	struct tcp_probe probe;
	struct ip_route route;
};

struct link_facts_list {
	struct link_facts *items; /* grouped by export */
	size_t count;
};

/*
 * Probes the links in `status`, or those of the conf file if `status` is NULL. The strings point
 * into `config` and `status`. The caller frees links->items.
 */
void check_links_gather(struct link_facts_list *links, const struct config *config,
			const json_t *status);

void check_links_evaluate(const struct link_facts_list *links, struct findings *findings);

#endif
