/* The MOUNT program, version 3 (RFC 1813 appendix I). Worker's thread. */
#ifndef PROXY_FRONT_MOUNT_SERVER_H
#define PROXY_FRONT_MOUNT_SERVER_H

#include "proxy/front/dispatch.h"

void mount_server_dispatch(const struct incoming_call *incoming);

#endif
