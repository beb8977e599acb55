/* Where the answer to an NLM call goes. Main thread. */
#ifndef PROXY_LOCKS_NLM_REPLY_H
#define PROXY_LOCKS_NLM_REPLY_H

#include "nfs/proc.h"

struct nlm_reply;
struct nlm_peer;

struct nlm_reply *nlm_reply_new(struct nlm_peer *peer, uint32_t xid, const struct proc *proc,
				const nlm_cookie *cookie);

/* Accepts NULL. */
void nlm_reply_free(struct nlm_reply *reply);

/* Frees it. `holder` is for a TEST that is denied. */
void nlm_reply_send(struct nlm_reply *reply, nlmstat4 status, const nlm4_holder *holder);

/* Whether the one is the other's call, sent again. */
bool nlm_reply_is_retransmit(const struct nlm_reply *reply, const struct nlm_reply *earlier);

#endif
