/*
 * Serves the NFS and NFSACL programs. It decodes a call, finds its export, admits it to `buffers`,
 * checks the duplicate request cache, and submits it to the export's stages. It then translates,
 * encodes and sends the reply. Only the worker's thread may call these functions.
 */
#ifndef PROXY_FRONT_NFS_SERVER_H
#define PROXY_FRONT_NFS_SERVER_H

#include "proxy/front/dispatch.h"

enum dispatch_result nfs_server_dispatch(const struct incoming_call *incoming);

/* Submits the calls in the exports' admit queues, as far as `buffers` has room for them. */
void nfs_server_resume_waiting(struct front *front);

/* Drops the calls in the admit queues without a reply. */
void nfs_server_cancel_waiting(struct front *front);

/* Sends a copy of `reply` after `delay`. Returns false if the caller must send it now. */
bool nfs_server_delay_reply(struct front *front, const struct rpc_peer *peer,
			    const struct iovec *reply, int64_t delay);

/* Sends all delayed replies now. */
void nfs_server_flush_delayed(struct front *front);

#endif
