#include "proxy/locks/nlm_peer.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "nfs/reply.h"
#include "proxy/lib/memory.h"

/* We stop reading from a peer that has this many bytes of replies unread. */
#define MAX_OUTPUT_BYTES 65536

struct nlm_reply {
	struct nlm_peer *peer;
	uint32_t xid;
	const struct proc *proc;
	uint32_t cookie_size;
	char cookie[];
};

void
nlm_peer_release(struct nlm_peer *peer)
{
	if (--peer->refcount == 0)
		free(peer);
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
		nlm_peer_release(reply->peer);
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
