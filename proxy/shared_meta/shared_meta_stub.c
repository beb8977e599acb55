/* Replaces shared_meta.c in a build without hiredis, in which `cluster` is always NULL. */

#include "proxy/shared_meta/shared_meta.h"

void
shared_meta_open(struct cluster *cluster)
{
	(void)cluster;
}

void
shared_meta_close(struct cluster *cluster)
{
	(void)cluster;
}

struct stage *
shared_meta_add_stage(struct cluster *cluster, const struct export *export,
		      struct meta_export *meta_export, struct event_base *base,
		      struct mailbox *mailbox, struct stage *next)
{
	(void)cluster, (void)export, (void)meta_export, (void)base, (void)mailbox;
	return next;
}

void
shared_meta_refresh(struct stage *stages, const nfs_fh3 *top, uint64_t parent_key, const char *path)
{
	(void)stages, (void)top, (void)parent_key, (void)path;
}

void
shared_meta_report(const struct cluster *cluster, json_t *status)
{
	(void)cluster, (void)status;
}
