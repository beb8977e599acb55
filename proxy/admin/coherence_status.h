/*
 * The part of the status report that says whether an export's nodes are coherent. Main thread only.
 */
#ifndef PROXY_ADMIN_COHERENCE_STATUS_H
#define PROXY_ADMIN_COHERENCE_STATUS_H

#include <jansson.h>

#include "proxy/router/coherence.h"

/* Adds members to the object `export`, and any warning to the array `warnings`. */
void coherence_status_add(struct coherence *coherence, json_t *export, json_t *warnings,
			  int64_t now);

#endif
