/* What a file is known by in the block cache: its key, its version, and its label. Any thread. */
#ifndef PROXY_BLOCKS_LABEL_H
#define PROXY_BLOCKS_LABEL_H

#include "metacache/metacache.h"
#include "proxy/blocks/index.h"
#include "proxy/export/export.h"

struct label_table;

/* Sets the index's accounts up too. */
struct label_table *label_table_new(const struct config *config, const struct export *exports,
				    struct block_index *index);
void label_table_free(struct label_table *labels);

/* While the workers pause. Files are under their old labels until they are read or swept. */
void label_table_update(struct label_table *labels, const struct config *config);

uint64_t label_file_key(const struct export *export, const nfs_fh3 *handle);
uint64_t label_file_version(const fattr3 *attributes);

struct file_label label_from_view(const struct label_table *labels, const struct export *export,
				  const struct file_view *view);

/* For a file that is known only from a disk. Returns false if it is no longer to be cached. */
bool label_from_path(struct label_table *labels, uint32_t export_id, struct path_digest digest,
		     struct file_label *label);

bool label_allows_prefetch(const struct label_table *labels, const struct file_label *label);

#endif
