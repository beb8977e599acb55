/* Takes an NFS call from a client to its export's stages, and the reply back. Worker's thread. */
#ifndef PROXY_FRONT_NFS_SERVER_H
#define PROXY_FRONT_NFS_SERVER_H

#include "proxy/front/dispatch.h"

enum dispatch_result nfs_server_dispatch(const struct incoming_call *incoming);

/* Admits the calls in the exports' wait queues, as far as `buffers` has room for them. */
void nfs_server_resume_waiting(struct front *front);

/* Drops those calls without a reply. */
void nfs_server_cancel_waiting(struct front *front);

/* Sends them all now. */
void nfs_server_flush_delayed(struct front *front);

#endif
