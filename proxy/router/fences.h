/*
 * What abandoned mutations of one export may still touch. A copy that had reached the NAS can be
 * carried out after its retry, so for `write_fence` nothing that it could undo is sent. Any thread.
 */
#ifndef PROXY_ROUTER_FENCES_H
#define PROXY_ROUTER_FENCES_H

#include "nfs/call.h"

struct fences;

struct fences *fences_new(void);
void fences_free(struct fences *fences);

/* Fences off what the call touches. */
void fences_raise(struct fences *fences, const struct call *call, int64_t until, int64_t now);
void fences_raise_file(struct fences *fences, const nfs_fh3 *file, int64_t until, int64_t now);

/* For when it is not known what was abandoned. */
void fences_raise_all(struct fences *fences, int64_t until);

/* When the last fence in the call's way falls. A time up to `now` means that there is none. */
int64_t fences_in_way(struct fences *fences, const struct call *call, int64_t now);

bool fences_standing(const struct fences *fences, int64_t now);

#endif
