/* Whether the links have bandwidth to spare for a warm-up or a prefetch. Any thread. */
#ifndef PROXY_BLOCKS_PRELOAD_PACE_H
#define PROXY_BLOCKS_PRELOAD_PACE_H

#include "proxy/core/request.h"
#include "proxy/link/link.h"

/* `live` is whether clients have lately been reading from the NAS. */
bool preload_has_bandwidth(const struct linkset *links, enum request_purpose purpose,
			   bool clients_active);

#endif
