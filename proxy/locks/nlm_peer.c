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

struct nlm_reply {
	struct nlm_peer *peer;
	uint32_t xid;
	const struct proc *proc;
	uint32_t cookie_size;
	char cookie[];
};

static void
put_peer(struct nlm_peer *peer)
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
	put_peer(peer);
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
	peer->trusted = dispatch_is_trusted(listener->active->config, &peer->remote);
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

struct nlm_reply *
nlm_reply_new(struct nlm_peer *peer, uint32_t xid, const struct proc *proc,
	      const nlm_cookie *cookie)
{
	struct nlm_reply *reply = must(malloc(sizeof(*reply) + cookie->data.data_len));

	*reply = (struct nlm_reply){ peer, xid, proc, cookie->data.data_len };
	if (reply->cookie_size > 0)
		memcpy(reply->cookie, cookie->data.data_val, reply->cookie_size);
	peer->refcount++;
	return reply;
}

void
nlm_reply_free(struct nlm_reply *reply)
{
	if (reply != NULL)
		put_peer(reply->peer);
	free(reply);
}

void
nlm_reply_send(struct nlm_reply *reply, nlmstat4 status, const nlm4_holder *holder)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	nlm_cookie cookie = { { reply->cookie_size, reply->cookie } };
	struct reply message = { 0 };
	struct iovec tail;

	if (reply->proc->id == PROC_NLM_TEST) {
		message.results.nlm_test = (NLM4_TESTres){ cookie, { .status = status } };
		if (status == NLM4_DENIED)
			message.results.nlm_test.reply.nlm4_testreply_u.lock.holder = *holder;
	} else {
		message.results.nlm = (NLM4_LOCKres){ cookie, status };
	}
	nlm_peer_send(reply->peer, head,
		      reply_encode(&message, reply->proc, reply->xid, head, &tail));
	nlm_reply_free(reply);
}

bool
nlm_reply_is_retransmit(const struct nlm_reply *reply, const struct nlm_reply *earlier)
{
	return reply->xid == earlier->xid && reply->cookie_size == earlier->cookie_size &&
	       memcmp(reply->cookie, earlier->cookie, reply->cookie_size) == 0;
}
