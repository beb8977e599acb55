/*
 * This stage keeps calls within the sizes that the NAS states in FSINFO.
 *
 * It lowers the counts of a listing, and sets `max_transfer` of a READ or WRITE, by which the slice
 * stage below cuts it. The client may therefore use 1 MiB on any NAS, and its FSINFO says so.
 *
 * A client sends FSINFO only when it mounts, and not after a restart of the daemon. So the first
 * large call for each file system waits for an FSINFO of ours to each node that is in use, with its
 * own handle and credential. The same happens when a node comes into use that has not been asked.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_ROUTER_FSINFO_STAGE_H
#define PROXY_ROUTER_FSINFO_STAGE_H

#include "proxy/core/request.h"
#include "proxy/link/link.h"
#include "proxy/router/transfer_sizes.h"

/* The stages of all workers share one `sizes` for an export. */
struct stage *fsinfo_stage_new(struct transfer_sizes *sizes, const struct linkset *links,
			       struct stage *next);

#endif
