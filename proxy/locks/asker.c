#include "proxy/locks/asker.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/locks/peers.h"

struct asker {
	struct peer *peer;
	uint32_t xid;
	const struct proc *proc;
	uint32_t cookie_size;
	char cookie[];
};

struct asker *
asker_new(struct peer *peer, uint32_t xid, const struct proc *proc, const nlm_cookie *cookie)
{
	struct asker *asker = must(malloc(sizeof(*asker) + cookie->data.data_len));

	*asker = (struct asker){ peer, xid, proc, cookie->data.data_len };
	if (asker->cookie_size > 0)
		memcpy(asker->cookie, cookie->data.data_val, asker->cookie_size);
	peer_hold(peer);
	return asker;
}

void
asker_free(struct asker *asker)
{
	if (asker != NULL)
		peer_release(asker->peer);
	free(asker);
}

void
asker_answer(struct asker *asker, nlmstat4 status, const nlm4_holder *holder)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	nlm_cookie cookie = { { asker->cookie_size, asker->cookie } };
	struct reply reply = { 0 };
	struct iovec tail;

	if (asker->proc->id == PROC_NLM_TEST) {
		reply.results.nlm_test = (NLM4_TESTres){ cookie, { .status = status } };
		if (status == NLM4_DENIED)
			reply.results.nlm_test.reply.nlm4_testreply_u.lock.holder = *holder;
	} else {
		reply.results.nlm = (NLM4_LOCKres){ cookie, status };
	}
	peer_send(asker->peer, head, reply_encode(&reply, asker->proc, asker->xid, head, &tail));
	asker_free(asker);
}

bool
asker_repeats(const struct asker *asker, const struct asker *earlier)
{
	return asker->xid == earlier->xid && asker->cookie_size == earlier->cookie_size &&
	       memcmp(asker->cookie, earlier->cookie, asker->cookie_size) == 0;
}
