/*
 * Saves each export's position in its invalidation stream across restarts, in
 * state_dir/invalidation.json. formats.md gives the layout. Loading and saving block on the disk,
 * so they must not be called from a running event loop.
 */
#ifndef PROXY_INVALIDATION_INVAL_STATE_H
#define PROXY_INVALIDATION_INVAL_STATE_H

#include "proxy/config/config.h"
#include "proxy/invalidation/ctime_range.h"
#include "proxy/invalidation/stream_pos.h"

struct inval_saved_stream {
	uint32_t export_id;
	char cluster_name[CONFIG_MAX_CLUSTER_NAME + 1];
	struct stream_pos read;       /* last entry applied to the saved metadata cache */
	struct stream_pos written;    /* an entry of ours that a Redis failover could still lose */
	struct ctime_range unchecked; /* from lease_watch_unchecked() */
	bool owes_recheck;            /* some events were not published */
};

struct inval_state {
	bool unclean; /* the daemon is running, or did not stop cleanly */
	size_t count;
	struct inval_saved_stream streams[CONFIG_MAX_EXPORTS];
};

/* An unusable file counts as an unclean stop. A missing file counts as a first start. */
void inval_state_load(struct inval_state *state, const char *state_dir);
void inval_state_save(const struct inval_state *state, const char *state_dir);

/*
 * For an export with no saved entry, both positions are unset, and `owes_recheck` is set only after
 * an unclean stop.
 */
struct inval_saved_stream inval_state_find(const struct inval_state *state, uint32_t export_id,
					   const char *cluster_name);

#endif
