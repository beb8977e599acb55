#include "proxy/trace/trace_profile.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/trace/topk.h"
#include "proxy/trace/trace_describe.h"

#define REPORTED_ROWS 100

struct profile_breakdown {
	struct trace_totals total;
	struct topk users, dirs;
};

struct trace_profile {
	struct trace_totals procedures[PROC_FILE_COUNT];
	uint64_t misses[MISS_COUNT];
	struct profile_breakdown all, small;
};

struct trace_profile *
trace_profile_new(void)
{
	return NEW(struct trace_profile);
}

void
trace_profile_free(struct trace_profile *profile)
{
	topk_clear(&profile->all.users);
	topk_clear(&profile->all.dirs);
	topk_clear(&profile->small.users);
	topk_clear(&profile->small.dirs);
	free(profile);
}

/* A directory's path may become known only later, so the label is provisional until then. */
static void
set_label(struct topk_row *row, const struct path_location *location, struct path_lookup *lookup)
{
	const char *path = path_lookup_dir(lookup, location),
		   *export_name = location->export->config->name;

	if (path != NULL) {
		free(row->label);
		row->label = must(strdup(path));
		row->label_final = true;
	} else if (row->label == NULL &&
		   asprintf(&row->label, "%s/...",
			    strcmp(export_name, "/") == 0 ? "" : export_name) < 0) {
		row->label = must(NULL);
	}
}

static void
add_to_breakdown(struct profile_breakdown *breakdown, const struct trace_event *event,
		 const struct path_location *location, struct path_lookup *lookup)
{
	struct trace_totals totals = trace_event_totals(event);
	struct topk_row *row =
		topk_add(&breakdown->dirs, location->dir ^ event->export->id, totals);

	if (!row->label_final)
		set_label(row, location, lookup);
	topk_add(&breakdown->users, event->uid, totals);
	trace_totals_add(&breakdown->total, totals);
}

void
trace_profile_add(struct trace_profile *profile, const struct trace_event *event,
		  const struct path_location *location, struct path_lookup *lookup)
{
	trace_totals_add(&profile->procedures[event->proc], trace_event_totals(event));
	profile->misses[event->trace.miss]++;
	add_to_breakdown(&profile->all, event, location, lookup);
	if (event->is_small)
		add_to_breakdown(&profile->small, event, location, lookup);
}

void
trace_profile_add_dropped(struct trace_profile *profile, unsigned proc, struct trace_totals totals)
{
	trace_totals_add(&profile->procedures[proc], totals);
}

/* Returns a row with the totals and, unless `key` is NULL, with `value`, which it takes over. */
static json_t *
report_totals(const char *key, json_t *value, struct trace_totals totals)
{
	json_t *row = must(json_object());

	if (key != NULL)
		json_object_set_new(row, key, value);
	json_object_set_new(row, "calls", json_integer((json_int_t)totals.calls));
	json_object_set_new(row, "hits", json_integer((json_int_t)MIN(totals.hits, totals.calls)));
	json_object_set_new(row, "bytes", json_integer((json_int_t)totals.bytes));
	json_object_set_new(row, "sum_s", json_real(clock_seconds(totals.duration)));
	json_object_set_new(row, "max_s", json_real(clock_seconds(totals.max_duration)));
	return row;
}

static json_t *
report_topk(struct topk *topk)
{
	size_t count = topk_sort(topk);
	json_t *rows = must(json_array());
	char text[ESCAPE_SIZE(PATH_MAX)];

	for (size_t i = 0; i < MIN(count, REPORTED_ROWS); i++) {
		const struct topk_row *entry = &topk->rows[i];
		json_t *row;

		if (entry->label == NULL) {
			row = report_totals("uid", json_integer((json_int_t)entry->key),
					    entry->totals);
		} else {
			escape_string(text, sizeof(text), entry->label);
			row = report_totals("path", json_string(text), entry->totals);
			json_object_set_new(row, "path_known", json_boolean(entry->label_final));
		}
		json_array_append_new(rows, row);
	}
	return rows;
}

static json_t *
report_breakdown(struct profile_breakdown *breakdown, struct trace_totals total)
{
	return must(json_pack("{s:o, s:o, s:o, s:b}", "total", report_totals(NULL, NULL, total),
			      "users", report_topk(&breakdown->users), "directories",
			      report_topk(&breakdown->dirs), "overflowed",
			      breakdown->users.overflowed || breakdown->dirs.overflowed));
}

static json_t *
report_misses(const struct trace_profile *profile)
{
	json_t *misses = must(json_object());

	for (enum miss_reason reason = MISS_NONE + 1; reason < MISS_COUNT; reason++)
		if (profile->misses[reason] > 0)
			json_object_set_new(misses, trace_describe_miss(reason),
					    json_integer((json_int_t)profile->misses[reason]));
	return misses;
}

json_t *
trace_profile_report(struct trace_profile *profile)
{
	json_t *procedures = must(json_array()), *report;
	struct trace_totals total = { 0 };

	for (unsigned proc = 0; proc < PROC_FILE_COUNT; proc++) {
		struct trace_totals totals = profile->procedures[proc];

		if (totals.calls == 0)
			continue;
		trace_totals_add(&total, totals);
		json_array_append_new(
			procedures,
			report_totals("procedure", json_string(procs[proc].name), totals));
	}
	report = report_breakdown(&profile->all, total);
	json_object_set_new(report, "procedures", procedures);
	json_object_set_new(report, "misses", report_misses(profile));
	json_object_set_new(report, "small_files",
			    report_breakdown(&profile->small, profile->small.total));
	return report;
}
