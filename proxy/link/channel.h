/*
 * One TCP connection to the NAS. It is never reconnected: on any failure it gives back every call,
 * saying which were sent, and is gone. It stays on the thread of its event loop.
 */
#ifndef PROXY_LINK_CHANNEL_H
#define PROXY_LINK_CHANNEL_H

#include <event2/event.h>
#include <stdatomic.h>

#include "proxy/link/dial.h"
#include "proxy/link/exchange.h"
#include "proxy/tls/peer.h"

struct channel;

struct channel_owner {
	/* Called before the calls are given back. The owner must forget the channel. */
	void (*broken)(void *context, struct channel *channel, const char *reason);
	void *context;
	_Atomic int64_t *heard_at; /* set whenever bytes arrive */
};

/* What TCP knows. */
struct channel_signs {
	bool unacknowledged; /* bytes are on their way that the peer has not confirmed */
	bool probes_lost;   /* it has left several keepalive or window probes in a row unanswered */
	unsigned resends;   /* timeouts in a row for those */
	int64_t round_trip; /* a generous estimate */
	uint32_t segments;  /* both ways, from the start */
	uint32_t losses;
};

/* Returns NULL with the reason if it fails at once. Calls may be sent while it connects. */
struct channel *channel_open(struct event_base *base, const struct endpoints *endpoints,
			     struct channel_owner owner, struct reason *failure);

/* Puts it under TLS. Call this before anything else is done with it. */
void channel_secure(struct channel *channel, const struct tls_peer *peer);

/* Resets the connection and gives the calls back, without calling `broken`. Safe in a callback. */
void channel_close(struct channel *channel);

/* The same, but the owner is told first, as if the connection had broken. */
void channel_abort(struct channel *channel, const char *reason);

/* Gives back the calls that have been sent, but abandons the mutations: see struct exchange. */
void channel_abandon(struct channel *channel);

/*
 * The owner lets go of the channel. If it has sent mutations, those are abandoned, all other calls
 * are given back, and it stays open for their replies and then closes itself. Else it closes now.
 */
void channel_retire(struct channel *channel);
bool channel_retired(const struct channel *channel);

void channel_send(struct channel *channel, struct exchange *exchange);

/* By TCP. */
bool channel_connected(const struct channel *channel);

/* Whether it is connected, and waits for the TLS handshake. */
bool channel_shaking(const struct channel *channel);

/* For `broken` to ask: whether TLS was refused, by either side. */
bool channel_refused(const struct channel *channel);

/* The number of calls that it holds. */
unsigned channel_load(const struct channel *channel);

/* Whether it has sent a call that nobody waits for any more. */
bool channel_holds_unwanted(const struct channel *channel);

/* Whether it has received the beginning of a reply, and not the end. */
bool channel_in_mid_reply(const struct channel *channel);

/* Whether it holds a mutation that has not been abandoned. */
bool channel_holds_mutation(const struct channel *channel);

/* Since when it waits for its oldest reply, for room to send, or for the handshake; else 0. */
int64_t channel_waiting_since(const struct channel *channel);

/* When it last received bytes, or took a call while idle. */
int64_t channel_active_at(const struct channel *channel);

struct channel_signs channel_signs(const struct channel *channel);

/* With both ports. */
const struct endpoints *channel_endpoints(const struct channel *channel);

#endif
