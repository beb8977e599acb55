/*
 * Merges a reloaded conf file with the current config.
 *
 * The whole daemon refers to exports by index, so each export keeps its index. An export that has
 * left the file stays in the array and is marked `retired`. Settings that only a restart can change
 * keep their current values.
 *
 * These functions do no I/O. reload_plan_apply() modifies the current config, so no other thread
 * may be reading it.
 */
#ifndef PROXY_CONFIG_RELOAD_PLAN_H
#define PROXY_CONFIG_RELOAD_PLAN_H

#include "proxy/config/config.h"

#define RELOAD_PLAN_MAX_NEEDS_RESTART 24

struct reload_plan {
	size_t indexes[CONFIG_MAX_EXPORTS]; /* the final index of each export in the new file */
	size_t export_count;                /* including retired exports */
	bool active[CONFIG_MAX_EXPORTS];    /* by final index; false if retired */

	/*
	 * These name the changed settings that take effect only after a restart, most of them as
	 * "key in [section]".
	 */
	const char *needs_restart[RELOAD_PLAN_MAX_NEEDS_RESTART];
	size_t needs_restart_count;

	/* [cluster] stays as it was, so the newly loaded keys do not fit it */
	bool keeps_cluster_keys;
};

/*
 * Assigns an index to each export of `new`, and changes neither config. Returns false if the active
 * and retired exports together exceed CONFIG_MAX_EXPORTS.
 */
bool reload_plan_make(struct reload_plan *plan, const struct config *old, const struct config *new);

/*
 * Moves parts of `old` into `new`, which can then become the current config. Afterwards, `old` may
 * only be freed. cached[i] says whether export i of `old` has caches. Returns false, with nothing
 * changed, if memory runs out.
 */
bool reload_plan_apply(struct reload_plan *plan, struct config *old, struct config *new,
		       const bool *cached);

#endif
