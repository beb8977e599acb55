/*
 * Lays out one frame of status --watch, from a status reply that recent_stats_add() has extended.
 * Only the main thread calls it.
 */
#ifndef PROXY_CLI_DASHBOARD_H
#define PROXY_CLI_DASHBOARD_H

#include <jansson.h>

#include "proxy/cli/screen.h"

/*
 * The range of screen lines that show the exports. There can be many, so this part scrolls, while
 * the lines above and below it stay in place.
 */
struct dashboard_body {
	size_t first, count;
};

struct dashboard_body dashboard_draw(struct screen *screen, const json_t *status);

#endif
