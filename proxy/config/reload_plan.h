/*
 * How a conf file that has been read again takes over from the one in force. Each export keeps its
 * index, which all of the daemon goes by, and settings that need a restart keep their values. Pure.
 */
#ifndef PROXY_CONFIG_RELOAD_PLAN_H
#define PROXY_CONFIG_RELOAD_PLAN_H

#include "proxy/config/config.h"

#define RELOAD_PLAN_MAX_NEEDS_RESTART 24

struct reload_plan {
	size_t indexes[CONFIG_MAX_EXPORTS]; /* the index that each of the new exports gets */
	size_t export_count;                /* of exports, with those that are retired */
	bool active[CONFIG_MAX_EXPORTS];    /* by index */

	/* Those that differ, and wait for a restart, each as "key in [section]". */
	const char *needs_restart[RELOAD_PLAN_MAX_NEEDS_RESTART];
	size_t needs_restart_count;

	bool keeps_cluster_keys; /* [cluster] stays as it was, so the new keys are not for it */
};

/* Changes neither. Returns false if there are too many exports, past and present. */
bool reload_plan_make(struct reload_plan *plan, const struct config *old, const struct config *new);

/*
 * Makes `new` ready to be put in force, with parts of `old`, which is then fit only to be freed.
 * `cached` says, by index, which of the old exports have caches. Returns false, having changed
 * nothing, if memory is short.
 */
bool reload_plan_apply(struct reload_plan *plan, struct config *old, struct config *new,
		       const bool *cached);

#endif
