/*
 * The pending reply to an NLM call: the peer, XID and cookie that are needed to send it later. Main
 * thread only.
 */
#ifndef PROXY_LOCKS_NLM_REPLY_H
#define PROXY_LOCKS_NLM_REPLY_H

#include "nfs/proc.h"

struct nlm_reply;
struct nlm_peer;

struct nlm_reply *nlm_reply_new(struct nlm_peer *peer, uint32_t xid, const struct proc *proc,
				const nlm_cookie *cookie);

/* Frees `reply` without sending it. Accepts NULL. */
void nlm_reply_free(struct nlm_reply *reply);

/* Sends and frees `reply`. `holder` is needed only for a denied TEST. */
void nlm_reply_send(struct nlm_reply *reply, nlmstat4 status, const nlm4_holder *holder);

/* Returns true if both belong to the same call, by XID and cookie. */
bool nlm_reply_is_retransmit(const struct nlm_reply *reply, const struct nlm_reply *earlier);

#endif
