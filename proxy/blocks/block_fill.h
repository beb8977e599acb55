/* Fetches a lot's data for no client's call, from the NAS or from a disk. Its worker's thread. */
#ifndef PROXY_BLOCKS_BLOCK_FILL_H
#define PROXY_BLOCKS_BLOCK_FILL_H

#include "proxy/blocks/admit.h"
#include "proxy/blocks/blocks_stage.h"

/* The status is NFS3ERR_JUKEBOX if the file has changed. */
struct block_fill_result {
	enum request_outcome outcome;
	nfsstat3 status;
	bool kept;
};

typedef void block_fill_callback(void *context, struct block_fill_result result);

/* A number for the caller if a user's or a group's ceiling applies to it, and else 0. */
uint32_t block_fill_throttle_id(const struct blocks_stage *stage, const struct request *request);

/* Whether that ticket's fetch may be held up by a ceiling on some other user. */
bool block_fill_is_throttled(const struct blocks_stage *stage, uint64_t fill_id,
			     const struct request *request);

/* Whether the caller may start another fill. */
bool block_fill_user_has_room(const struct blocks_stage *stage, const struct request *request);

/* Leads a new flight, which inflight_end() must end. Its ticket holds the brake; see brake.h. */
uint64_t block_fill_register(struct blocks_stage *stage, uint32_t throttle_id);

/* Returns false if that flight has landed. Otherwise `resume` is called, as by
 * waitq_wait_or_begin(). */
bool block_fill_wait(struct blocks_stage *stage, uint64_t fill_id, struct request *request,
		     request_callback *resume, void *context);

/* The file of a READ, at the version in the view, with the bytes of it that the READ asks for. */
struct cache_range block_fill_read_range(const struct blocks_stage *stage,
					 const struct request *request,
					 const struct file_view *view);

/*
 * Returns whether the data in a READ's reply is of the version that the file now has, and then
 * gives its range. The view says whether it had settled.
 */
bool block_fill_check_reply(const struct blocks_stage *stage, struct request *request,
			    int64_t sent_at, struct file_view *view, struct cache_range *range);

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
