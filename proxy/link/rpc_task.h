/* One call on one connection, and its reply. It stays on the thread that sent it. */
#ifndef PROXY_LINK_RPC_TASK_H
#define PROXY_LINK_RPC_TASK_H

#include <sys/queue.h>

#include "proxy/core/request.h"
#include "proxy/link/libnfs_adapter.h"

struct rpc_task {
	/*
	 * The owner may set this to NULL, for any call but a WRITE, to say that it no longer cares.
	 * `done` is still called, and gets no reply.
	 */
	const struct call *call;
	uint32_t xid;

	/* Called once, and never from within a send. The callee takes over *reply, if not NULL. */
	void (*done)(struct rpc_task *task, enum request_outcome outcome, struct reply *reply);

	/*
	 * Set for a mutation. Called at most once, when the call has been sent and its owner is to
	 * wait no longer. The connection stays open, and `done` follows with the reply or without.
	 * The callee must set `call` to NULL, or to a call of the same procedure that it keeps.
	 */
	void (*abandon)(struct rpc_task *task);

	bool bad_reply; /* the outcome is unknown because the reply made no sense */
	bool tcp_acked; /* by TCP, for a mutation whose outcome is unknown */

	/* The channel's. */
	bool abandoned;
	uint64_t stream_end; /* of a mutation; no more than TCP's count of bytes at its end */
	TAILQ_ENTRY(rpc_task) entry;
	struct libnfs_call libnfs_call;
	int64_t sent_at;
};

/* Returns an XID that this run has not used lately, and never 0. Any thread. */
uint32_t rpc_task_new_xid(void);

#endif
