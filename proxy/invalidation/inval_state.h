/*
 * Where this host stood in each stream when it stopped, in state_dir. doc/invalidation.md gives the
 * format. These calls wait on the disk, so no running event loop may make them.
 */
#ifndef PROXY_INVALIDATION_INVAL_STATE_H
#define PROXY_INVALIDATION_INVAL_STATE_H

#include <stdio.h>

#include "proxy/config/config.h"
#include "proxy/invalidation/stream_pos.h"

struct inval_saved_stream {
	uint32_t export_id; /* its id */
	char cluster_name[CONFIG_MAX_CLUSTER_NAME + 1];
	struct stream_pos read;    /* the saved metadata has taken in all up to it */
	struct stream_pos written; /* an entry of ours that a failover may yet lose */
	bool owes_recheck;         /* some news has not been published */
};

struct inval_state {
	bool unclean; /* the run has not ended, or not well */
	size_t count;
	struct inval_saved_stream streams[CONFIG_MAX_EXPORTS];
};

/* A file that cannot be used counts as an unclean stop, and none as a first start. */
void inval_state_load(struct inval_state *state, const char *state_dir);
void inval_state_save(const struct inval_state *state, const char *state_dir);

/* Returns false if the text is damaged, or of a later format. */
bool inval_state_parse(struct inval_state *state, FILE *file);

/* For the caller to free. */
char *inval_state_print(const struct inval_state *state);

/* For an export that has none, it is at no position, and owes only after an unclean stop. */
struct inval_saved_stream inval_state_find(const struct inval_state *state, uint32_t export_id,
					   const char *cluster_name);

#endif
