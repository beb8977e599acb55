/*
 * Checks the conf file, the daemon, its capabilities, and who may bind ports below 1024 on this
 * host. Only the main thread calls these functions.
 */
#ifndef PROXY_DOCTOR_CHECK_HOST_H
#define PROXY_DOCTOR_CHECK_HOST_H

#include "proxy/cli/control_client.h"
#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

struct host_facts {
	json_t *status;       /* the daemon's status, or NULL */
	struct errmsg errmsg; /* why `status` is NULL */
	bool forbidden;       /* connecting to the control socket gave EACCES */
	bool capabilities_known;
	uint64_t capabilities;       /* the daemon's effective set */
	int unprivileged_port_start; /* the lowest port that any user may bind, or SYSCTL_UNKNOWN */
};

/* The caller releases host->status. */
void check_host_gather(struct host_facts *host, const struct config *config);

void check_host_evaluate(const struct host_facts *host, const struct config *config,
			 struct findings *findings);

#endif
