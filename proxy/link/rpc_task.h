/*
 * One attempt to send a call on one connection and get its reply. The owner embeds the task, fills
 * in `call`, `xid` and the callbacks, and passes it to nas_conn_send(). A task belongs to the
 * thread of its connection.
 */
#ifndef PROXY_LINK_RPC_TASK_H
#define PROXY_LINK_RPC_TASK_H

#include <sys/queue.h>

#include "proxy/core/request.h"
#include "proxy/link/libnfs_adapter.h"

struct rpc_task {
	/*
	 * The owner may cancel any call except a WRITE by setting this to NULL. done() is still
	 * called, but gets no reply.
	 */
	const struct call *call;
	uint32_t xid;

	/*
	 * Called exactly once, and never from inside nas_conn_send(). The callback takes ownership
	 * of the contents of `reply`, which may be NULL.
	 */
	void (*done)(struct rpc_task *task, enum request_outcome outcome, struct reply *reply);

	/*
	 * Set only for a mutation. Called at most once, when the call has been sent but the owner
	 * should stop waiting for it. The connection stays open, and done() follows later, with or
	 * without a reply. The callback must set `call` to NULL, or to a call of the same procedure
	 * that stays valid.
	 */
	void (*abandon)(struct rpc_task *task);

	bool bad_reply; /* the outcome is unknown because the reply was malformed */
	bool tcp_acked; /* for a mutation with an unknown outcome: TCP may have delivered it */

	/* These fields belong to the connection. */
	bool abandoned;
	uint64_t stream_end; /* for a mutation: at most the stream offset of its end */
	TAILQ_ENTRY(rpc_task) entry;
	struct libnfs_call libnfs_call;
	int64_t sent_at;
};

/* Returns a nonzero XID that this process has not used recently. Any thread may call this. */
uint32_t rpc_task_new_xid(void);

#endif
