#include "proxy/locks/nlm_peer.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/front/dispatch.h"
#include "proxy/lib/acceptor.h"
#include "proxy/lib/memory.h"

/*
 * Trusted and untrusted peers each have this limit, so that untrusted ones cannot lock the kernel
 * out. The oldest is closed to make room.
 */
#define MAX_PEERS 32

#define MAX_CALL_SIZE 8192

/* We stop reading from a peer that has this many bytes of replies unread. */
#define MAX_OUTPUT_BYTES 65536

void
nlm_peer_get(struct nlm_peer *peer)
{
	peer->refcount++;
}

void
nlm_peer_put(struct nlm_peer *peer)
{
	if (--peer->refcount == 0)
		free(peer);
}

static void
close_peer(struct nlm_peer *peer)
{
	TAILQ_REMOVE(&peer->listener->peers, peer, entry);
	bufferevent_free(peer->stream);
	peer->stream = NULL;
	record_reader_clear(&peer->reader);
	nlm_peer_put(peer);
}

void
nlm_peer_send(struct nlm_peer *peer, const void *reply, size_t size)
{
	char mark[RECORD_MARK_SIZE];

	if (peer->stream == NULL)
		return;
	record_mark(mark, size);
	bufferevent_write(peer->stream, mark, sizeof(mark));
	bufferevent_write(peer->stream, reply, size);
	if (evbuffer_get_length(bufferevent_get_output(peer->stream)) > MAX_OUTPUT_BYTES)
		bufferevent_disable(peer->stream, EV_READ);
}

static bool
process_input(struct nlm_peer *peer, struct iovec bytes)
{
	enum record_status status;

	while ((status = record_feed(&peer->reader, &bytes, MAX_CALL_SIZE)) == RECORD_COMPLETE) {
		struct buffer *record = record_take(&peer->reader);
		bool served = peer->listener->dispatch(peer->listener->context, peer, record);

		buffer_release(record);
		if (!served)
			return false;
	}
	return status == RECORD_PARTIAL;
}

static void
on_readable(struct bufferevent *stream, void *peer)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	struct iovec bytes = { evbuffer_pullup(input, -1), evbuffer_get_length(input) };

	if (process_input(peer, bytes))
		evbuffer_drain(input, bytes.iov_len);
	else
		close_peer(peer);
}

static void
on_written(struct bufferevent *stream, void *peer)
{
	(void)peer;
	bufferevent_enable(stream, EV_READ);
}

static void
on_closed(struct bufferevent *stream, short what, void *peer)
{
	(void)stream, (void)what;
	close_peer(peer);
}

static void
evict_oldest_if_full(struct nlm_listener *listener, bool trusted)
{
	struct nlm_peer *peer, *oldest = NULL;
	unsigned count = 0;

	TAILQ_FOREACH(peer, &listener->peers, entry)
		if (peer->trusted == trusted && count++ == 0)
			oldest = peer;
	if (count >= MAX_PEERS)
		close_peer(oldest);
}

static void
on_accepted(void *context, int fd, const struct sockaddr *from)
{
	struct nlm_listener *listener = context;
	struct nlm_peer *peer = NEW(struct nlm_peer);
	socklen_t size = sizeof(peer->local);

	memcpy(&peer->remote, from,
	       from->sa_family == AF_INET6 ? sizeof(peer->remote.v6) : sizeof(peer->remote.v4));
	getsockname(fd, &peer->local.any, &size);
	peer->listener = listener;
	peer->trusted = dispatch_is_trusted(listener->service->config, &peer->remote);
	peer->refcount = 1;
	peer->stream = must(bufferevent_socket_new(listener->base, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(peer->stream, on_readable, on_written, on_closed, peer);
	bufferevent_enable(peer->stream, EV_READ);
	evict_oldest_if_full(listener, peer->trusted);
	TAILQ_INSERT_TAIL(&listener->peers, peer, entry);
}

void
nlm_listener_start(struct nlm_listener *listener, const struct listen_sockets *ports)
{
	TAILQ_INIT(&listener->peers);
	listener->listening = true;
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (ports->tcp[i] >= 0)
			listener->acceptors[i] =
				acceptor_new(listener->base, ports->tcp[i], on_accepted, listener);
}

void
nlm_listener_stop(struct nlm_listener *listener)
{
	for (struct nlm_peer *peer = TAILQ_FIRST(&listener->peers), *next; peer != NULL;
	     peer = next) {
		next = TAILQ_NEXT(peer, entry);
		close_peer(peer);
	}
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (listener->acceptors[i] != NULL)
			acceptor_free(listener->acceptors[i]);
}
