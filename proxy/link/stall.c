#include "proxy/link/stall.h"

#include <sys/param.h>

#include "proxy/link/patience.h"

#define HOPELESS_RESENDS 3

enum stall
stall_judge(const struct stall_signs *signs, int64_t link_timeout, int64_t patience)
{
	bool cannot_send = signs->resends >= HOPELESS_RESENDS;
	bool cannot_hear = signs->overtaken && signs->pinged >= link_timeout / 2;

	if (!signs->connected)
		return signs->quiet >= link_timeout ? STALL_UNCONNECTED : STALL_NONE;
	/* A NAS that has been frozen still has the call, and would carry out both copies. */
	if (MIN(signs->waited, signs->answering) >= patience || signs->waited >= MAX_PATIENCE)
		return STALL_FORGOTTEN;
	if (!signs->link_is_well)
		return cannot_send && signs->quiet >= 2 * link_timeout ? STALL_DEAD : STALL_NONE;
	/*
	 * Replies that cannot get through leave no trace on our side, and look like a slow NAS. But
	 * a NAS that has answered the same call elsewhere is not slow, and would answer a NULL.
	 */
	if (signs->quiet >= link_timeout && (cannot_send || cannot_hear))
		return STALL_BLOCKED;
	if (signs->overtaken && signs->pinged == 0 && signs->quiet >= link_timeout / 2)
		return STALL_DOUBTED;
	return STALL_NONE;
}
