/* MOUNT over UDP, which mount.nfs uses when it finds us through rpcbind. Worker's thread. */
#ifndef PROXY_FRONT_UDP_H
#define PROXY_FRONT_UDP_H

#include "proxy/front/front.h"

/* Serves the socket until the event is freed. The socket must outlive the front. */
struct event *dispatch_udp_socket(struct front *front, int fd);

#endif
