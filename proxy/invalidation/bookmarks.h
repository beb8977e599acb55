/*
 * Where this host stood in each stream when it stopped, in state_dir. doc/invalidation.md gives the
 * format. These calls wait on the disk, so no running event loop may make them.
 */
#ifndef PROXY_INVALIDATION_BOOKMARKS_H
#define PROXY_INVALIDATION_BOOKMARKS_H

#include <stdio.h>

#include "proxy/config/config.h"
#include "proxy/invalidation/position.h"

struct bookmark {
	uint32_t export; /* its id */
	char cluster_name[CONFIG_MAX_CLUSTER_NAME + 1];
	struct position read;    /* the saved metadata has taken in all up to it */
	struct position written; /* an entry of ours that a failover may yet lose */
	bool owed;               /* some news has not been published */
};

struct bookmarks {
	bool unclean; /* the run has not ended, or not well */
	size_t count;
	struct bookmark items[CONFIG_MAX_EXPORTS];
};

/* A file that cannot be used counts as an unclean stop, and none as a first start. */
void bookmarks_load(struct bookmarks *bookmarks, const char *state_dir);
void bookmarks_save(const struct bookmarks *bookmarks, const char *state_dir);

/* Returns false if the text is damaged, or of a later format. */
bool bookmarks_parse(struct bookmarks *bookmarks, FILE *file);

/* For the caller to free. */
char *bookmarks_print(const struct bookmarks *bookmarks);

/* For an export that has none, it is at no position, and owes only after an unclean stop. */
struct bookmark bookmarks_find(const struct bookmarks *bookmarks, uint32_t export,
			       const char *cluster_name);

#endif
