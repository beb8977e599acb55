/*
 * This stage carries out mutations and COMMITs for the block cache. It drops the data of each file
 * that is changed, removed or replaced, before the client gets the reply. For a file that
 * written_files.h follows, it instead keeps the data of the WRITEs, in the buffers in which they
 * arrived, and makes the checks and delays that are described there. With `keep_written = fetch`,
 * it reports each WRITE to written_fetch.h.
 *
 * It runs on its worker's thread, and sends its calls to the stage below `owner`.
 */
#ifndef PROXY_BLOCKS_CACHED_WRITE_H
#define PROXY_BLOCKS_CACHED_WRITE_H

#include "proxy/blocks/blocks_stage.h"

/* Destroy it after the owner's `waitq`. */
struct stage *cached_write_stage_new(struct blocks_stage *owner, struct event_base *base);

#endif
