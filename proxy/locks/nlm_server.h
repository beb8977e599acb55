/*
 * The server side of NLM version 4 (RFC 1813 section 6). It accepts connections, checks and decodes
 * each call, and submits it to the lock table. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_SERVER_H
#define PROXY_LOCKS_NLM_SERVER_H

#include "proxy/front/listen_sockets.h"
#include "proxy/locks/lock_table.h"
#include "proxy/locks/nlm_peer.h"

struct nlm_server {
	struct lock_table *table; /* set by the caller */
	bool listening;
	struct acceptor *acceptors[LISTEN_FAMILIES];
	TAILQ_HEAD(, nlm_peer) peers; /* oldest first */
};

/* The caller keeps ownership of the sockets, which must stay open until nlm_server_stop(). */
void nlm_server_start(struct nlm_server *server, const struct listen_sockets *ports);
void nlm_server_stop(struct nlm_server *server);

/* Serves one record. Returns false if it is not an RPC call, which closes the connection. */
bool nlm_server_dispatch(struct lock_table *table, struct nlm_peer *peer, struct buffer *record);

#endif
