/*
 * The part of the status report on an export's uncommitted data, and on the calls that its fences
 * hold. Main thread only.
 */
#ifndef PROXY_ADMIN_WRITE_STATUS_H
#define PROXY_ADMIN_WRITE_STATUS_H

#include <jansson.h>

#include "proxy/fence/fences.h"
#include "proxy/meta/meta.h"
#include "proxy/writes/file_names.h"
#include "proxy/writes/unstable.h"

struct write_status_source {
	const struct export *export;
	struct unstable *unstable;
	struct file_names *file_names;
	const struct meta *meta; /* for finding paths; NULL if the client may not see them */
};

/* Adds members to the object `export`, and any warnings to the array `warnings`. */
void write_status_add(const struct write_status_source *source, json_t *export, json_t *warnings,
		      int64_t now);

#endif
