/*
 * Serves version 3 of the MOUNT program (RFC 1813, appendix I). MNT is decided by the NAS's mountd,
 * through mount_resolve.c. The other procedures are answered here.
 *
 * All workers share one struct mount_server, which lists the paths that have been mounted in this
 * run. That list is only advisory, for `showmount -a`. mount_server_dispatch() runs on a worker's
 * thread.
 */
#ifndef PROXY_FRONT_MOUNT_SERVER_H
#define PROXY_FRONT_MOUNT_SERVER_H

#include "proxy/front/dispatch.h"

struct mount_server *mount_server_new(void);
void mount_server_free(struct mount_server *server);

void mount_server_dispatch(const struct incoming_call *incoming);

#endif
