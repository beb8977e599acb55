/* The links to the NAS: whether each gets there, its MTU, and the way back. The main thread. */
#ifndef PROXY_DOCTOR_LINKS_H
#define PROXY_DOCTOR_LINKS_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"
#include "proxy/doctor/knock.h"
#include "proxy/doctor/route.h"

struct link_facts {
	const char *export;
	const char *host;           /* a name that gave no address, as `reason` says; or NULL */
	const char *state, *reason; /* the daemon's; NULL without its word */
	bool tried;                 /* the knock has its results */
	bool guessed;               /* its port, as the conf file names none */
	struct knock knock;
	struct route route;
};

struct links {
	struct link_facts *each; /* those of an export together */
	size_t count;
};

/* They point into the config and the status. Without a status, they are the conf file's. */
void links_look(struct links *links, const struct config *config, const json_t *status);

void links_judge(const struct links *links, struct findings *findings);

#endif
