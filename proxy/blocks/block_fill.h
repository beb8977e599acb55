/* Fetches a lot's data for no client's call, from the NAS or from a disk. Its worker's thread. */
#ifndef PROXY_BLOCKS_BLOCK_FILL_H
#define PROXY_BLOCKS_BLOCK_FILL_H

#include "proxy/blocks/blocks_stage.h"
#include "proxy/blocks/reserve.h"

/* The status is NFS3ERR_JUKEBOX if the file has changed. */
struct block_fill_result {
	enum request_outcome outcome;
	nfsstat3 status;
	bool kept;
};

typedef void block_fill_callback(void *context, struct block_fill_result result);

/*
 * Stakes a lot out, and if that is RESERVE_OK, fetches it with the credential of the READ that
 * caused it. The callback, unless NULL, is called later.
 */
enum reserve_status block_fill_start(struct blocks_stage *stage, const struct request *cause,
				     struct fill_spec spec, struct fill_reservation *reservation,
				     block_fill_callback *done, void *context);

/* Fills [from, to) of a reader's file, as far as there is room. */
void block_fill_ahead(struct blocks_stage *stage, const struct request *cause,
		      struct cache_range file, const struct file_label *label, uint64_t from,
		      uint64_t to);

/* For the stage's `pulse`. */
void block_fill_on_timer(evutil_socket_t fd, short what, void *argument);

#endif
