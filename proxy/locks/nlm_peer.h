/*
 * A connection to our lock manager's port, and the replies that are pending on it. The peer is the
 * kernel, or a NAS that calls back for another mount of this host. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_PEER_H
#define PROXY_LOCKS_NLM_PEER_H

#include <event2/bufferevent.h>
#include <sys/queue.h>

#include "nfs/proc.h"
#include "nfs/record.h"
#include "proxy/lib/address.h"

struct nlm_reply;

struct nlm_peer {
	TAILQ_ENTRY(nlm_peer) entry;
	struct nlm_server *server;
	struct bufferevent *stream; /* NULL once closed */
	struct record_reader reader;
	union address remote, local;
	bool trusted;      /* it may send lock calls */
	unsigned refcount; /* one while open, and one for each nlm_reply */
};

/* Drops a reference, and frees `peer` with the last. */
void nlm_peer_release(struct nlm_peer *peer);

/* Sends an encoded RPC reply, or discards it if the peer is closed. */
void nlm_peer_send(struct nlm_peer *peer, const void *reply, size_t size);

/* Keeps what is needed to answer a call later: a reference to `peer`, the XID and the cookie. */
struct nlm_reply *nlm_reply_new(struct nlm_peer *peer, uint32_t xid, const struct proc *proc,
				const nlm_cookie *cookie);

/* Frees `reply` without sending it. Accepts NULL. */
void nlm_reply_free(struct nlm_reply *reply);

/* Sends and frees `reply`. `holder` is needed only for a denied TEST. */
void nlm_reply_send(struct nlm_reply *reply, nlmstat4 status, const nlm4_holder *holder);

/* Returns true if both belong to the same call, by XID and cookie. */
bool nlm_reply_is_retransmit(const struct nlm_reply *reply, const struct nlm_reply *earlier);

#endif
