/* Lays out a status that recent_stats_add() has been through. The main thread. */
#ifndef PROXY_CLI_DASHBOARD_H
#define PROXY_CLI_DASHBOARD_H

#include <jansson.h>

#include "proxy/cli/screen.h"

/* The exports' lines, between the daemon's above and the cache's below. There may be many. */
struct dashboard_body {
	size_t first, count;
};

struct dashboard_body dashboard_draw(struct screen *screen, const json_t *status);

#endif
