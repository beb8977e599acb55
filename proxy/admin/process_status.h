/* What the daemon takes of this host. Any thread. */
#ifndef PROXY_ADMIN_PROCESS_STATUS_H
#define PROXY_ADMIN_PROCESS_STATUS_H

#include <jansson.h>

/* The status report's "process". What only /proc can tell is null without it. */
json_t *process_report(void);

#endif
