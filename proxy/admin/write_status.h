/* What status says of an export's uncommitted data, and of calls that fences hold. Main thread. */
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
	const struct meta *meta; /* to find paths in; NULL if the reader may not see them */
};

/* Adds to the export's object and to the list of warnings. */
void write_status_add(const struct write_status_source *source, json_t *export, json_t *warnings,
		      int64_t now);

#endif
