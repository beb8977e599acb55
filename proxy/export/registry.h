/*
 * Keeps one file in state_dir/exports for each export that this host has served. The file has the
 * tag and templates of the export's handles, its identity, the trust in each server, and its
 * mounted paths. An export that is removed from the conf file keeps its file, so that its old
 * handles can never refer to another export's files. formats.md gives the format.
 *
 * Only the main thread may call these functions. Files are written on `workqueue`, except at
 * start-up.
 */
#ifndef PROXY_EXPORT_REGISTRY_H
#define PROXY_EXPORT_REGISTRY_H

#include "proxy/core/identity.h"
#include "proxy/export/export.h"
#include "proxy/lib/workqueue.h"
#include "proxy/link/link_table.h"

struct registry;

/*
 * Locks the directory, and gives each export its tag and saved identity. Blocks on the disk. On
 * failure, logs the cause and returns NULL.
 */
struct registry *registry_open(const char *state_dir, struct export *exports, size_t count,
			       struct workqueue *workqueue);

/* Applies a reload. `exports` is the same array as before, with any new exports at its end. */
void registry_update(struct registry *registry, struct export *exports, size_t count);

/* The workqueue must have finished its jobs. */
void registry_close(struct registry *registry);

/*
 * Starts saving the export's first identity. export->identified becomes true once that is on disk,
 * and until then the call may be repeated. Returns false with `refusal` set if the root's handle
 * cannot be given out.
 */
bool registry_identify(struct registry *registry, struct export *export,
		       const struct identity *root, struct errmsg *refusal);

/* Replaces the identity, and clears the trust in all servers. The workers must be paused. */
void registry_change_identity(struct registry *registry, struct export *export,
			      const struct identity *root);

/*
 * Returns whether `root` was the export's identity before its last change in this run, and the
 * link's server was TRUST_CONFIRMED for it.
 */
bool registry_had_identity(const struct registry *registry, const struct export *export,
			   const struct link_entry *link, const struct identity *root);

/* Returns the trust in the link's server address, or failing that, in its host name. */
enum server_trust registry_trust(const struct registry *registry, const struct export *export,
				 const struct link_entry *link);
void registry_set_trust(struct registry *registry, const struct export *export,
			const struct link_entry *link, enum server_trust trust);

/* See export_record_has_unlisted_presumed(). */
bool registry_has_unlisted_presumed(const struct registry *registry, const struct export *export);

/* Saves changed records, and accepts or refuses the workers' requests in export->handle_wanted. */
void registry_tick(struct registry *registry);

/* Says why a link whose root differs is rejected, and how to move to another NAS. */
void registry_describe_difference(const struct registry *registry, const struct export *export,
				  const char *difference, struct errmsg *errmsg);

#endif
