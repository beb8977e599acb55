/*
 * What clients have asked and how they were answered. Each worker writes a sheet of its own, which
 * shares no cache line with another's. All else is for the main thread, which adds the sheets up.
 */
#ifndef PROXY_METRICS_FIGURES_H
#define PROXY_METRICS_FIGURES_H

#include <jansson.h>

#include "proxy/base/request.h"
#include "proxy/config/config.h"

struct sheet;

/* All zeros has no sheets. */
struct figures {
	struct sheet *sheets[CONFIG_MAX_THREADS];
	unsigned count;
};

/* The sheet lasts until figures_clear(). */
struct sheet *figures_add_sheet(struct figures *figures);
void figures_clear(struct figures *figures);

/* Counts a call that has its reply. `began_at` is 0 for one that was refused, and is not timed. */
void sheet_note(struct sheet *sheet, size_t export, const struct request *request, int64_t began_at,
		int64_t now);

/* Counts a call whose handle is of no export. */
void sheet_note_stray(struct sheet *sheet);

/* These add their members to an export of the status report, and to its top level. */
void figures_report_export(const struct figures *figures, size_t export, json_t *json);
void figures_report(const struct figures *figures, json_t *json);

#endif
