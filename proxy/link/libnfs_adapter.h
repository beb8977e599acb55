/*
 * libnfs on one connection, the same for its versions 4 to 6. libnfs encodes and sends the calls.
 * The replies are read by the channel, as libnfs decodes them without checking their lengths, hides
 * the cause of RPC errors, and in version 6 cannot join fragments. One thread to an adapter.
 */
#ifndef PROXY_LINK_LIBNFS_ADAPTER_H
#define PROXY_LINK_LIBNFS_ADAPTER_H

#include <stdbool.h>

#include "nfs/call.h"

struct libnfs_adapter;

/* Names a call that libnfs remembers. */
struct libnfs_call {
	uint32_t xid;
	void *pdu;
};

/* Takes over a connected socket. */
struct libnfs_adapter *libnfs_adapter_new(int fd);

/* Closes the socket. */
void libnfs_adapter_free(struct libnfs_adapter *adapter);

/*
 * Whether part of a call is still unwritten. A call with a name or an ACL in it may be too long for
 * libnfs's queue, and must not share the adapter with another unwritten call.
 */
bool libnfs_adapter_busy(struct libnfs_adapter *adapter);

/* A WRITE's data must last until the adapter is no longer busy. These return false on failure. */
bool libnfs_adapter_queue(struct libnfs_adapter *adapter, const struct call *call, uint32_t xid,
			  struct libnfs_call *queued);
bool libnfs_adapter_flush(struct libnfs_adapter *adapter);

/* Has libnfs forget a call that has been answered. */
void libnfs_adapter_forget(struct libnfs_adapter *adapter, struct libnfs_call queued);

#endif
