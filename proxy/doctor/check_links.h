/* The links to the NAS: whether each gets there, its MTU, and the way back. The main thread. */
#ifndef PROXY_DOCTOR_CHECK_LINKS_H
#define PROXY_DOCTOR_CHECK_LINKS_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"
#include "proxy/doctor/ip_route.h"
#include "proxy/doctor/tcp_probe.h"

struct link_facts {
	const char *export;
	const char *unresolved_host; /* a name that gave no address, as `reason` says; or NULL */
	const char *state, *reason;  /* the daemon's; NULL without its word */
	bool probed;                 /* the knock has its results */
	bool port_guessed;           /* its port, as the conf file names none */
	struct tcp_probe probe;
	struct ip_route route;
};

struct link_facts_list {
	struct link_facts *items; /* those of an export together */
	size_t count;
};

/* They point into the config and the status. Without a status, they are the conf file's. */
void check_links_gather(struct link_facts_list *links, const struct config *config,
			const json_t *status);

void check_links_evaluate(const struct link_facts_list *links, struct findings *findings);

#endif
