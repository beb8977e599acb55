#include "proxy/front/drc_waiter.h"

#include <stdlib.h>

#include "proxy/front/client_conn.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* Past it a copy is dropped, and the client sends it once more. */
#define MAX_WAITERS 32768

struct drc_waiter {
	TAILQ_ENTRY(drc_waiter) entry;
	struct rpc_peer peer;
	uint64_t fingerprint;
};

static enum drc_status
lookup_and_reply(struct front *front, const struct rpc_peer *peer, uint64_t fingerprint,
		 bool insert)
{
	struct buffer *reply = NULL;
	enum drc_status status =
		drc_lookup(front->service->drc, fingerprint, client_conn_serial(peer->conn), insert,
			   &reply, clock_now());

	if (status == DRC_REPLIED) {
		rpc_peer_send_reply(
			peer, &(struct encoded_reply){ .head = { reply->data, reply->size } });
		buffer_release(reply);
	}
	return status;
}

bool
drc_handle_retransmission(struct front *front, const struct rpc_peer *peer, uint64_t fingerprint,
			  bool insert)
{
	enum drc_status status = lookup_and_reply(front, peer, fingerprint, insert);

	if (status == DRC_IN_PROGRESS && front->drc_waiter_count < MAX_WAITERS) {
		struct drc_waiter *waiter = NEW(struct drc_waiter);

		waiter->peer = *peer;
		waiter->fingerprint = fingerprint;
		rpc_peer_hold(peer);
		TAILQ_INSERT_TAIL(&front->drc_waiters, waiter, entry);
		front->drc_waiter_count++;
		front_wake(front);
	}
	return status != DRC_NEW;
}

static bool
poll_waiter(struct front *front, const struct drc_waiter *waiter)
{
	enum drc_status status;

	if (client_conn_is_closed(waiter->peer.conn))
		return false;
	status = lookup_and_reply(front, &waiter->peer, waiter->fingerprint, false);
	return status == DRC_IN_PROGRESS || status == DRC_IN_PROGRESS_SAME_CONN;
}

void
drc_poll_waiters(struct front *front)
{
	struct drc_waiter *waiter, *next;

	for (waiter = TAILQ_FIRST(&front->drc_waiters); waiter != NULL; waiter = next) {
		next = TAILQ_NEXT(waiter, entry);
		if (poll_waiter(front, waiter))
			continue;
		TAILQ_REMOVE(&front->drc_waiters, waiter, entry);
		front->drc_waiter_count--;
		rpc_peer_release(&waiter->peer);
		free(waiter);
	}
}
