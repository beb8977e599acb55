/*
 * Accepts and reads the connections to our lock manager's port. They come from the kernel, and from
 * any NAS that calls back for another mount of this host. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_PEER_H
#define PROXY_LOCKS_NLM_PEER_H

#include <event2/bufferevent.h>
#include <sys/queue.h>

#include "nfs/record.h"
#include "proxy/front/front.h"
#include "proxy/front/listen_sockets.h"

struct nlm_peer {
	TAILQ_ENTRY(nlm_peer) entry;
	struct nlm_listener *listener;
	struct bufferevent *stream; /* NULL once closed */
	struct record_reader reader;
	union address remote, local;
	bool trusted;
	unsigned refcount;
};

struct nlm_listener {
	/*
	 * The caller sets these fields. `dispatch` returns false for a record that is not an RPC
	 * call, which closes the connection.
	 */
	struct event_base *base;
	const struct service *service;
	bool (*dispatch)(void *context, struct nlm_peer *peer, struct buffer *record);
	void *context;

	bool listening;
	struct acceptor *acceptors[LISTEN_FAMILIES];
	TAILQ_HEAD(, nlm_peer) peers; /* oldest first */
};

/* The caller keeps ownership of the sockets, which must stay open until nlm_listener_stop(). */
void nlm_listener_start(struct nlm_listener *listener, const struct listen_sockets *ports);
void nlm_listener_stop(struct nlm_listener *listener);

/* A closed peer lives until its last reference is dropped, and discards replies. */
void nlm_peer_get(struct nlm_peer *peer);
void nlm_peer_put(struct nlm_peer *peer);

void nlm_peer_send(struct nlm_peer *peer, const void *reply, size_t size);

#endif
