#include "proxy/writes/write_verifier.h"

bool
write_verifier_check_node(struct node_verifiers *watch, uint32_t node, uint64_t verifier,
			  int64_t now)
{
	unsigned index = node % CONFIG_MAX_LINKS;
	bool was_stable = write_verifier_needs_sync(watch, now);

	if (watch->nodes[index].node != node) {
		watch->nodes[index].node = node;
		watch->nodes[index].changed_at = 0;
	} else if (watch->nodes[index].verifier != verifier) {
		if (watch->nodes[index].changed_at != 0 &&
		    now - watch->nodes[index].changed_at < VERIFIER_CHANGE_WINDOW)
			watch->stable_until = now + VERIFIER_CHANGE_WINDOW;
		watch->nodes[index].changed_at = now;
	}
	watch->nodes[index].verifier = verifier;
	return !was_stable && write_verifier_needs_sync(watch, now);
}
