/* The READs of warm-ups and prefetches, as blocks.h describes them. Its worker's thread. */
#ifndef PROXY_BLOCKS_PRELOAD_H
#define PROXY_BLOCKS_PRELOAD_H

#include "proxy/blocks/blocks_stage.h"
#include "proxy/link/link.h"

void preload_start(struct blocks_stage *stage, struct request *request);

/* Starts those that have waited, as far as there is bandwidth; in a stage that stops, ends all. */
void preload_advance(struct blocks_stage *stage);

/* `live` is whether clients have lately been reading from the NAS. */
bool preload_has_bandwidth(const struct linkset *links, enum request_purpose purpose,
			   bool clients_active);

#endif
