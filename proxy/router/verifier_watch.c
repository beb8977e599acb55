#include "proxy/router/verifier_watch.h"

bool
verifier_watch_note(struct verifier_watch *watch, uint32_t node, uint64_t verifier, int64_t now)
{
	unsigned index = node % CONFIG_MAX_LINKS;
	bool was_stable = verifier_watch_wants_stable(watch, now);

	if (watch->nodes[index].node != node) {
		watch->nodes[index].node = node;
		watch->nodes[index].changed_at = 0;
	} else if (watch->nodes[index].verifier != verifier) {
		if (watch->nodes[index].changed_at != 0 &&
		    now - watch->nodes[index].changed_at < VERIFIER_CHURN_TIME)
			watch->stable_until = now + VERIFIER_CHURN_TIME;
		watch->nodes[index].changed_at = now;
	}
	watch->nodes[index].verifier = verifier;
	return !was_stable && verifier_watch_wants_stable(watch, now);
}
