#include "proxy/locks/nlm_reply.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"
#include "proxy/locks/nlm_peer.h"

struct nlm_reply {
	struct nlm_peer *peer;
	uint32_t xid;
	const struct proc *proc;
	uint32_t cookie_size;
	char cookie[];
};

struct nlm_reply *
nlm_reply_new(struct nlm_peer *peer, uint32_t xid, const struct proc *proc,
	      const nlm_cookie *cookie)
{
	struct nlm_reply *reply = must(malloc(sizeof(*reply) + cookie->data.data_len));

	*reply = (struct nlm_reply){ peer, xid, proc, cookie->data.data_len };
	if (reply->cookie_size > 0)
		memcpy(reply->cookie, cookie->data.data_val, reply->cookie_size);
	nlm_peer_get(peer);
	return reply;
}

void
nlm_reply_free(struct nlm_reply *reply)
{
	if (reply != NULL)
		nlm_peer_put(reply->peer);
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
