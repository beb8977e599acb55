#include "proxy/front/origin.h"

#include "proxy/front/client.h"

void
origin_hold(const struct origin *origin)
{
	if (origin->client != NULL)
		client_hold(origin->client);
}

void
origin_release(const struct origin *origin)
{
	if (origin->client != NULL)
		client_release(origin->client);
}

void
origin_answer(const struct origin *origin, const struct answer *answer)
{
	struct iovec pieces[] = { answer->head, answer->tail };
	union address to = origin->from;

	if (origin->client != NULL) {
		client_answer(origin->client, answer);
		return;
	}
	/* A datagram that is lost is asked for again. */
	sendmsg(origin->datagram_socket,
		&(struct msghdr){ .msg_name = &to,
				  .msg_namelen = address_size(&to),
				  .msg_iov = pieces,
				  .msg_iovlen = 2 },
		0);
}

void
origin_answer_status(const struct origin *origin, struct rpc_status status)
{
	_Alignas(uint32_t) char head[RPC_REPLY_HEADER_MAX];
	struct answer answer = { .head = { head, rpc_reply_format(head, origin->xid, status) } };

	origin_answer(origin, &answer);
}
