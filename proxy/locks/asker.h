/* Where the answer to an NLM call goes. Main thread. */
#ifndef PROXY_LOCKS_ASKER_H
#define PROXY_LOCKS_ASKER_H

#include "nfs/proc.h"

struct asker;
struct peer;

struct asker *asker_new(struct peer *peer, uint32_t xid, const struct proc *proc,
			const nlm_cookie *cookie);

/* Accepts NULL. */
void asker_free(struct asker *asker);

/* Frees it. `holder` is for a TEST that is denied. */
void asker_answer(struct asker *asker, nlmstat4 status, const nlm4_holder *holder);

/* Whether the one is the other's call, sent again. */
bool asker_repeats(const struct asker *asker, const struct asker *earlier);

#endif
