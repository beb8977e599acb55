/* The MOUNT program, version 3 (RFC 1813 appendix I). Worker's thread. */
#ifndef PROXY_FRONT_MOUNT_SERVER_H
#define PROXY_FRONT_MOUNT_SERVER_H

#include "proxy/front/dispatch.h"

struct mount_server *mount_server_new(void);
void mount_server_free(struct mount_server *server);

void mount_server_dispatch(const struct incoming_call *incoming);

#endif
