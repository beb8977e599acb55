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

#endif
