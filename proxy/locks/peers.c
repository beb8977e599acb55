#include "proxy/locks/peers.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/acceptor.h"
#include "proxy/base/memory.h"
#include "proxy/front/dispatch.h"

/* Of each kind. The oldest makes room, so that strangers cannot lock the kernel out. */
#define MAX_PEERS 32

#define MAX_CALL 8192

/* A peer that reads no replies is not read either. */
#define MAX_UNWRITTEN 65536

void
peer_hold(struct peer *peer)
{
	peer->holds++;
}

void
peer_release(struct peer *peer)
{
	if (--peer->holds == 0)
		free(peer);
}

static void
hang_up(struct peer *peer)
{
	TAILQ_REMOVE(&peer->peers->open, peer, entry);
	bufferevent_free(peer->stream);
	peer->stream = NULL;
	record_reader_clear(&peer->reader);
	peer_release(peer);
}

void
peer_send(struct peer *peer, const void *reply, size_t size)
{
	char mark[RECORD_MARK_SIZE];

	if (peer->stream == NULL)
		return;
	record_mark(mark, size);
	bufferevent_write(peer->stream, mark, sizeof(mark));
	bufferevent_write(peer->stream, reply, size);
	if (evbuffer_get_length(bufferevent_get_output(peer->stream)) > MAX_UNWRITTEN)
		bufferevent_disable(peer->stream, EV_READ);
}

static bool
take_bytes(struct peer *peer, struct iovec bytes)
{
	enum record_status status;

	while ((status = record_feed(&peer->reader, &bytes, MAX_CALL)) == RECORD_COMPLETE) {
		struct buffer *record = record_take(&peer->reader);
		bool served = peer->peers->serve(peer->peers->context, peer, record);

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

	if (take_bytes(peer, bytes))
		evbuffer_drain(input, bytes.iov_len);
	else
		hang_up(peer);
}

static void
on_written(struct bufferevent *stream, void *peer)
{
	(void)peer;
	bufferevent_enable(stream, EV_READ);
}

static void
on_ended(struct bufferevent *stream, short what, void *peer)
{
	(void)stream, (void)what;
	hang_up(peer);
}

static void
make_room(struct peers *peers, bool trusted)
{
	struct peer *peer, *oldest = NULL;
	unsigned count = 0;

	TAILQ_FOREACH(peer, &peers->open, entry)
		if (peer->trusted == trusted && count++ == 0)
			oldest = peer;
	if (count >= MAX_PEERS)
		hang_up(oldest);
}

static void
on_accepted(void *context, int fd, const struct sockaddr *from)
{
	struct peers *peers = context;
	struct peer *peer = NEW(struct peer);
	socklen_t size = sizeof(peer->local);

	memcpy(&peer->remote, from,
	       from->sa_family == AF_INET6 ? sizeof(peer->remote.v6) : sizeof(peer->remote.v4));
	getsockname(fd, &peer->local.any, &size);
	peer->peers = peers;
	peer->trusted = dispatch_is_trusted(peers->service->config, &peer->remote);
	peer->holds = 1;
	peer->stream = must(bufferevent_socket_new(peers->base, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(peer->stream, on_readable, on_written, on_ended, peer);
	bufferevent_enable(peer->stream, EV_READ);
	make_room(peers, peer->trusted);
	TAILQ_INSERT_TAIL(&peers->open, peer, entry);
}

void
peers_listen(struct peers *peers, const struct listen_sockets *ports)
{
	TAILQ_INIT(&peers->open);
	peers->listening = true;
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (ports->tcp[i] >= 0)
			peers->acceptors[i] =
				acceptor_new(peers->base, ports->tcp[i], on_accepted, peers);
}

void
peers_close(struct peers *peers)
{
	for (struct peer *peer = TAILQ_FIRST(&peers->open), *next; peer != NULL; peer = next) {
		next = TAILQ_NEXT(peer, entry);
		hang_up(peer);
	}
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (peers->acceptors[i] != NULL)
			acceptor_free(peers->acceptors[i]);
}
