/* What a file is known by in the block cache: its key, its version, and its label. Any thread. */
#ifndef PROXY_BLOCKS_LABELS_H
#define PROXY_BLOCKS_LABELS_H

#include "metacache/metacache.h"
#include "proxy/blocks/index.h"
#include "proxy/state/export.h"

struct labels;

/* Sets the index's accounts up too. */
struct labels *labels_new(const struct config *config, const struct export *exports,
			  struct index *index);
void labels_free(struct labels *labels);

/* While the workers pause. Files are under their old labels until they are read or swept. */
void labels_update(struct labels *labels, const struct config *config);

uint64_t label_file(const struct export *export, const nfs_fh3 *handle);
uint64_t label_version(const fattr3 *attributes);

struct label labels_of_view(const struct labels *labels, const struct export *export,
			    const struct file_view *view);

/* For a file that is known only from a disk. Returns false if it is no longer to be cached. */
bool labels_recall(struct labels *labels, uint32_t export_id, struct path_digest path_digest,
		   struct label *label);

bool labels_prefetch(const struct labels *labels, const struct label *label);

#endif
