/* The daemon, its capabilities, and who may bind low ports on this host. The main thread. */
#ifndef PROXY_DOCTOR_CHECK_HOST_H
#define PROXY_DOCTOR_CHECK_HOST_H

#include "proxy/cli/control_client.h"
#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

struct host_facts {
	json_t *status;                          /* the daemon's, or NULL */
	char errmsg[CONTROL_CLIENT_ERRMSG_SIZE]; /* if there is none */
	bool forbidden;                          /* the control socket is closed to us */
	bool capabilities_known;
	uint64_t capabilities;       /* the daemon's effective set */
	int unprivileged_port_start; /* the lowest that anyone may bind, or SYSCTL_UNKNOWN */
};

/* The status is the caller's to release. */
void check_host_gather(struct host_facts *host, const struct config *config);

void check_host_evaluate(const struct host_facts *host, const struct config *config,
			 struct findings *findings);

#endif
