/*
 * This stage sends a READ of no bytes as a READ of one, and takes that byte out of the reply.
 *
 * RFC 1813 allows a count of 0, but NFS-Ganesha 6 crashes on it, and our retries would then stop
 * every node of the NAS in turn. The stage runs on its worker's thread.
 */
#ifndef PROXY_ROUTER_EMPTY_READ_STAGE_H
#define PROXY_ROUTER_EMPTY_READ_STAGE_H

#include "proxy/core/request.h"

struct stage *empty_read_stage_new(struct stage *next);

#endif
