/*
 * Checks the files that [cluster] names, and the Redis nodes. Only the main thread calls these
 * functions.
 */
#ifndef PROXY_DOCTOR_CHECK_CLUSTER_H
#define PROXY_DOCTOR_CHECK_CLUSTER_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"
#include "proxy/lib/errmsg.h"

struct cluster_facts {
	bool is_root;
	struct errmsg load_error; /* why the files cannot be loaded, or empty */
	bool password_is_public;
	json_t *redis; /* like "cluster" in the status; NULL if unknown */
};

/*
 * Logs in to Redis as the daemon would. If the key files cannot be loaded, it uses the daemon's
 * `status` instead, which may be NULL. The caller releases facts->redis.
 */
void check_cluster_gather(struct cluster_facts *facts, const struct config_cluster *config,
			  const json_t *status);

void check_cluster_evaluate(const struct cluster_facts *facts, const struct config_cluster *config,
			    struct findings *findings);

#endif
