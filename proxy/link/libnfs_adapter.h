/*
 * Sends calls on one connection through libnfs, and hides the differences between libnfs 4, 5 and
 * 6.
 *
 * libnfs only encodes and writes. nas_conn.c reads the replies itself, because libnfs decodes them
 * without checking their lengths, hides the cause of RPC errors, and in version 6 cannot reassemble
 * record fragments.
 *
 * An adapter belongs to the thread of its connection.
 */
#ifndef PROXY_LINK_LIBNFS_ADAPTER_H
#define PROXY_LINK_LIBNFS_ADAPTER_H

#include <stdbool.h>

#include "nfs/call.h"

struct libnfs_adapter;

/* Identifies a call that libnfs still tracks, for libnfs_adapter_forget(). */
struct libnfs_call {
	uint32_t xid;
	void *pdu;
};

/* Takes ownership of the connected socket `fd`. */
struct libnfs_adapter *libnfs_adapter_new(int fd);

/* Frees the adapter and closes its socket. */
void libnfs_adapter_free(struct libnfs_adapter *adapter);

/*
 * Returns whether part of a call is still unwritten. A call that contains a name or an ACL may
 * bypass libnfs's queue, so it must never share the adapter with another unwritten call.
 */
bool libnfs_adapter_busy(struct libnfs_adapter *adapter);

/* Queues a call, or returns false. A WRITE's data must stay valid while the adapter is busy. */
bool libnfs_adapter_queue(struct libnfs_adapter *adapter, const struct call *call, uint32_t xid,
			  struct libnfs_call *queued);

/* Writes as much as the socket accepts. Returns false if the connection has failed. */
bool libnfs_adapter_flush(struct libnfs_adapter *adapter);

/* Makes libnfs free a call. This is needed for every call, since libnfs never sees a reply. */
void libnfs_adapter_forget(struct libnfs_adapter *adapter, struct libnfs_call queued);

#endif
