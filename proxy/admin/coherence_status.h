/* What status says of whether an export's nodes are coherent. Main thread. */
#ifndef PROXY_ADMIN_COHERENCE_STATUS_H
#define PROXY_ADMIN_COHERENCE_STATUS_H

#include <jansson.h>

#include "proxy/router/coherence.h"

/* Adds to the export's object and to the list of warnings. */
void coherence_status_add(struct coherence *coherence, json_t *export, json_t *warnings,
			  int64_t now);

#endif
