/*
 * The exports that this host has served, in state_dir/exports: the tag in each one's handles,
 * its identity, which addresses have shown that, and its mounted paths. An export that leaves the
 * conf file keeps its entry, so that its handles never come to mean another's files. Main thread.
 */
#ifndef PROXY_EXPORT_REGISTRY_H
#define PROXY_EXPORT_REGISTRY_H

#include "proxy/core/identity.h"
#include "proxy/export/export.h"
#include "proxy/lib/workqueue.h"
#include "proxy/link/link_table.h"

struct registry;

/*
 * Locks the folder, and gives each export its tag and its saved identity. Waits on the disk. Logs
 * the cause and returns NULL on failure.
 */
struct registry *registry_open(const char *state_dir, struct export *exports, size_t count,
			       struct workqueue *workqueue);

/* The same exports under a new config, and any new ones. */
void registry_update(struct registry *registry, struct export *exports, size_t count);

/* The jobs must have finished. */
void registry_close(struct registry *registry);

/*
 * Saves the export's identity, and then makes it known. May be repeated until it is. Returns false
 * with the reason if the export cannot be served.
 */
bool registry_identify(struct registry *registry, struct export *export,
		       const struct identity *root, struct errmsg *refusal);

/* While the workers pause. No address has a standing with the new identity yet. */
void registry_change_identity(struct registry *registry, struct export *export,
			      const struct identity *root);

/*
 * Whether this is the identity from before the last change in this run, and the member's address
 * was confirmed for it.
 */
bool registry_had_identity(const struct registry *registry, const struct export *export,
			   const struct link_entry *link, const struct identity *root);

enum server_trust registry_trust(const struct registry *registry, const struct export *export,
				 const struct link_entry *link);
void registry_set_trust(struct registry *registry, const struct export *export,
			const struct link_entry *link, enum server_trust trust);

/* See export_record_has_unlisted_presumed(). */
bool registry_has_unlisted_presumed(const struct registry *registry, const struct export *export);

/* Saves what has changed, and grants or refuses what workers ask for in export->bare_wanted. */
void registry_tick(struct registry *registry);

/* Says how a link's root differs from the saved one, and how to move to another NAS. */
const char *registry_describe_difference(const struct registry *registry,
					 const struct export *export, const char *difference,
					 struct errmsg *errmsg);

#endif
