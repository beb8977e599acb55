/*
 * Computes how the block cache identifies and classifies a file. The key and the version are
 * hashes, and are part of the disk format in formats.md. The label has the file's quota account,
 * which is that of its rule or else its export, and its reuse group.
 *
 * A reuse group is meant to be one dataset. It is the directory one level below the rule's `path`,
 * or else two levels below the export's root.
 *
 * label_from_view() and label_allows_prefetch() take no lock, so only the workers, which pause for
 * an update, and the main thread may call them. Any thread may call the other functions.
 */
#ifndef PROXY_BLOCKS_LABEL_H
#define PROXY_BLOCKS_LABEL_H

#include "metacache/metacache.h"
#include "proxy/blocks/index.h"
#include "proxy/export/export.h"

struct label_table;

/* Creates the table of rules, and sets up the index's quota accounts from it. */
struct label_table *label_table_new(const struct config *config, const struct export *exports,
				    struct block_index *index);
void label_table_free(struct label_table *labels);

/*
 * Applies new rules. Call it while the workers are paused. A cached file keeps its old label until
 * it is read again or sweep_apply_rules() reaches it.
 */
void label_table_update(struct label_table *labels, const struct config *config);

uint64_t label_file_key(const struct export *export, const nfs_fh3 *handle);
uint64_t label_file_version(const fattr3 *attributes);

/* Returns the label of a file that the metadata cache knows. It takes no lock. */
struct file_label label_from_view(const struct label_table *labels, const struct export *export,
				  const struct file_view *view);

/*
 * Sets the label of a file of which only the export and the path digest are known, as for a record
 * on a disk. Returns false if the export is gone or the rules no longer cache the file.
 */
bool label_from_path(struct label_table *labels, uint32_t export_id, struct path_digest digest,
		     struct file_label *label);

/* Returns the `prefetch` setting of the label's rule or export. It takes no lock. */
bool label_allows_prefetch(const struct label_table *labels, const struct file_label *label);

#endif
