/*
 * Removes an object that an abandoned creation has made late. The retry had made the real one, and
 * a RENAME has moved that away since: see fences_note_rename(). Its worker's thread.
 */
#ifndef PROXY_ROUTER_EXTRA_NAME_H
#define PROXY_ROUTER_EXTRA_NAME_H

#include "proxy/base/request.h"
#include "proxy/router/fences.h"

/* What must be kept of the creation. */
struct extra_name;

struct extra_name *extra_name_new(const struct call *creation, uint64_t mutation_id);

/* Accepts NULL. */
void extra_name_free(struct extra_name *name);

/*
 * Removes the name, by calls to `stage`, if it still leads to `made` and that is empty. Then it
 * ends the fence. `name` need not last that long.
 */
void extra_name_remove(const struct extra_name *name, const nfs_fh3 *made, struct stage *stage,
		       struct fences *fences, struct fence *fence);

#endif
