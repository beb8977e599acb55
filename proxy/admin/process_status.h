/* The daemon's use of CPU, memory and file descriptors. Any thread. */
#ifndef PROXY_ADMIN_PROCESS_STATUS_H
#define PROXY_ADMIN_PROCESS_STATUS_H

#include <jansson.h>

/*
 * Returns the status report's "process". Values that come from /proc are null if that is
 * unavailable.
 */
json_t *process_report(void);

#endif
