/*
 * Notices a node whose write verifier keeps changing. Linux's nfsd changes it whenever a write of
 * any client fails. All unstable data would then be sent twice, so it is better sent stable. Pure.
 */
#ifndef PROXY_WRITES_WRITE_VERIFIER_H
#define PROXY_WRITES_WRITE_VERIFIER_H

#include <stdbool.h>

#include "proxy/config/config.h"
#include "proxy/lib/clock.h"

/* Two changes within this time have writes made stable, until this long after the last. */
#define VERIFIER_CHANGE_WINDOW (1500 * MILLISECOND)

/* Starts as zeros. */
struct node_verifiers {
	int64_t stable_until;
	struct {
		uint32_t node;
		uint64_t verifier;
		int64_t changed_at;
	} nodes[CONFIG_MAX_LINKS];
};

/* Takes in the verifier of a reply. Returns true if writes are to be stable from now on. */
bool write_verifier_check_node(struct node_verifiers *watch, uint32_t node, uint64_t verifier,
			       int64_t now);

static inline bool
write_verifier_needs_sync(const struct node_verifiers *watch, int64_t now)
{
	return now < watch->stable_until;
}

#endif
