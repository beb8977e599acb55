/*
 * The connections to our lock manager's port: the kernel's, and those of any NAS that calls back
 * for another mount of this host. Main thread.
 */
#ifndef PROXY_LOCKS_PEERS_H
#define PROXY_LOCKS_PEERS_H

#include <event2/bufferevent.h>
#include <sys/queue.h>

#include "nfs/record.h"
#include "proxy/front/front.h"
#include "proxy/front/ports.h"

struct peer {
	TAILQ_ENTRY(peer) entry;
	struct peers *peers;
	struct bufferevent *stream; /* NULL once closed */
	struct record_reader reader;
	union address remote, local;
	bool trusted;
	unsigned holds;
};

struct peers {
	/* Set by the owner. `serve` returns false for what is no call. */
	struct event_base *base;
	const struct service *service;
	bool (*serve)(void *context, struct peer *peer, struct buffer *record);
	void *context;

	bool listening;
	struct acceptor *acceptors[LISTEN_FAMILIES];
	TAILQ_HEAD(, peer) open; /* oldest first */
};

/* The sockets stay the caller's, and must be open until peers_close(). */
void peers_listen(struct peers *peers, const struct listen_sockets *ports);
void peers_close(struct peers *peers);

/* One that has closed lasts until its last hold is released, and drops its replies. */
void peer_hold(struct peer *peer);
void peer_release(struct peer *peer);

void peer_send(struct peer *peer, const void *reply, size_t size);

#endif
