/*
 * The connections to our lock manager's port: the kernel's, and those of any NAS that calls back
 * for another mount of this host. Main thread.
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
	/* Set by the owner. `serve` returns false for what is no call. */
	struct event_base *base;
	const struct service *service;
	bool (*dispatch)(void *context, struct nlm_peer *peer, struct buffer *record);
	void *context;

	bool listening;
	struct acceptor *acceptors[LISTEN_FAMILIES];
	TAILQ_HEAD(, nlm_peer) peers; /* oldest first */
};

/* The sockets stay the caller's, and must be open until nlm_listener_stop(). */
void nlm_listener_start(struct nlm_listener *listener, const struct listen_sockets *ports);
void nlm_listener_stop(struct nlm_listener *listener);

/* One that has closed lasts until its last hold is released, and drops its replies. */
void nlm_peer_get(struct nlm_peer *peer);
void nlm_peer_put(struct nlm_peer *peer);

void nlm_peer_send(struct nlm_peer *peer, const void *reply, size_t size);

#endif
