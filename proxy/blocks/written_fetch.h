/*
 * For `keep_written = fetch`, this fetches from the NAS the files that this host has written. The
 * WRITEs' own data would not do: no reply proves that another host has not overwritten it while our
 * later WRITEs were in flight.
 *
 * recent_writes.h says when a file is due. The fetch is a series of preloads with the writer's
 * credential. Each stage runs one at a time, and only its worker's thread may call these functions.
 */
#ifndef PROXY_BLOCKS_WRITTEN_FETCH_H
#define PROXY_BLOCKS_WRITTEN_FETCH_H

#include "proxy/blocks/blocks_stage.h"

struct written_fetcher *written_fetcher_new(struct blocks_stage *stage, struct event_base *base);

/* Call this only after the stage's preloads have ended. */
void written_fetcher_free(struct written_fetcher *fetcher);

/* Takes note of a WRITE that has succeeded. */
void written_fetcher_note_write(struct written_fetcher *fetcher, struct request *write);

#endif
