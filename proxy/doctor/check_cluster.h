/* The files that [cluster] names, and its engine. The main thread. */
#ifndef PROXY_DOCTOR_CHECK_CLUSTER_H
#define PROXY_DOCTOR_CHECK_CLUSTER_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"
#include "proxy/lib/errmsg.h"

struct cluster_facts {
	bool is_root;
	struct errmsg load_error; /* to read the files; or empty */
	bool password_is_public;
	json_t *redis; /* as in the status; NULL if neither we nor the daemon can tell */
};

/* It logs in as the daemon would, or else takes the status's word. `engine` is to be released. */
void check_cluster_gather(struct cluster_facts *facts, const struct config_cluster *config,
			  const json_t *status);

void check_cluster_evaluate(const struct cluster_facts *facts, const struct config_cluster *config,
			    struct findings *findings);

#endif
