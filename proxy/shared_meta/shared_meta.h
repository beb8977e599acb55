/*
 * Lets the hosts of a cluster use each other's replies to GETATTR, ACCESS, LOOKUP, READLINK and
 * READDIRPLUS, through the shared tier. shared-metadata.md describes the behaviour.
 *
 * The stage lies below the metadata cache, and so sees its misses. For each it looks for a record
 * (meta_record.h) and imports it (metacache/import.h), or else asks the NAS and stores one
 * (shared_call.h). A record counts only while the generations of its directory last
 * (generations.h), and a permission only if the NAS has given this host the same one
 * (own_answers.h).
 *
 * All functions accept a NULL `cluster`. Only the main thread may call them, except where noted.
 */
#ifndef PROXY_SHARED_META_SHARED_META_H
#define PROXY_SHARED_META_SHARED_META_H

#include "proxy/cluster/cluster.h"
#include "proxy/lib/mailbox.h"

void shared_meta_open(struct cluster *cluster);

/* No stage may be left. */
void shared_meta_close(struct cluster *cluster);

/* Returns `next` itself if the export has no `cluster_name` or no metadata cache. */
struct stage *shared_meta_add_stage(struct cluster *cluster, const struct export *export,
				    struct meta_export *meta_export, struct event_base *base,
				    struct mailbox *mailbox, struct stage *next);

/*
 * Ends the use of all records of `top` and what lies below it: at once on this host, and on the
 * others when the tier has been told. `path` leads from the export's root to `top`, and
 * `parent_key` is that of the directory in which it was looked up, or 0. The worker that owns the
 * chain `stages` calls this, before metacache_refresh().
 */
void shared_meta_refresh(struct stage *stages, const nfs_fh3 *top, uint64_t parent_key,
			 const char *path);

/* Adds to the `cluster` and `warnings` members of `status`. */
void shared_meta_report(const struct cluster *cluster, json_t *status);

#endif
