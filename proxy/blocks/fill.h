/* Fetches a lot's data for no client's call, from the NAS or from a disk. Its worker's thread. */
#ifndef PROXY_BLOCKS_FILL_H
#define PROXY_BLOCKS_FILL_H

#include "proxy/blocks/lot.h"
#include "proxy/blocks/stage.h"

/* The status is NFS3ERR_JUKEBOX if the file has changed. */
struct fill_result {
	enum request_outcome outcome;
	nfsstat3 status;
	bool kept;
};

typedef void fill_callback(void *context, struct fill_result result);

/*
 * Stakes a lot out, and if that is STAKED, fetches it with the credential of the READ that caused
 * it. The callback, unless NULL, is called later.
 */
enum staking fill_start(struct block_stage *stage, const struct request *cause, struct wish wish,
			struct lot *lot, fill_callback *done, void *context);

/* Fills [from, to) of a reader's file, as far as there is room. */
void fill_ahead(struct block_stage *stage, const struct request *cause, struct range file,
		const struct label *label, uint64_t from, uint64_t to);

/* For the stage's `pulse`. */
void fill_on_pulse(evutil_socket_t fd, short what, void *argument);

#endif
