/* Takes an NFS call from a client to its export's stages, and the reply back. Worker's thread. */
#ifndef PROXY_FRONT_NFS_H
#define PROXY_FRONT_NFS_H

#include "proxy/front/dispatch.h"

enum dispatched nfs_serve(const struct arrival *arrival);

/* Admits the calls in the exports' wait queues, as far as `buffers` has room for them. */
void nfs_resume_waiting(struct front *front);

/* Drops those calls without a reply. */
void nfs_cancel_waiting(struct front *front);

#endif
