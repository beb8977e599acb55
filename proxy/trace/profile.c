#include "proxy/trace/profile.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/trace/ranking.h"

#define REPORTED_ROWS 100

struct breakdown {
	struct sums total;
	struct ranking users, directories;
};

struct profile {
	struct sums procedures[PROC_FILE_COUNT];
	uint64_t misses[MISS_COUNT];
	struct breakdown all, small;
};

struct profile *
profile_new(void)
{
	return NEW(struct profile);
}

void
profile_free(struct profile *profile)
{
	ranking_clear(&profile->all.users);
	ranking_clear(&profile->all.directories);
	ranking_clear(&profile->small.users);
	ranking_clear(&profile->small.directories);
	free(profile);
}

/* A directory's path may become known only after its first calls. */
static void
label(struct rank *row, const struct site *site, struct locator *locator)
{
	const char *path = locator_directory(locator, site), *top = site->export->config->name;

	if (path != NULL) {
		free(row->label);
		row->label = must(strdup(path));
		row->settled = true;
	} else if (row->label == NULL &&
		   asprintf(&row->label, "%s/...", strcmp(top, "/") == 0 ? "" : top) < 0) {
		row->label = must(NULL);
	}
}

static void
break_down(struct breakdown *breakdown, const struct trace_event *event, const struct site *site,
	   struct locator *locator)
{
	struct sums sums = event_sums(event);
	struct rank *row =
		ranking_add(&breakdown->directories, site->directory ^ event->export->id, sums);

	if (!row->settled)
		label(row, site, locator);
	ranking_add(&breakdown->users, event->uid, sums);
	sums_add(&breakdown->total, sums);
}

void
profile_add(struct profile *profile, const struct trace_event *event, const struct site *site,
	    struct locator *locator)
{
	sums_add(&profile->procedures[event->proc], event_sums(event));
	profile->misses[event->note.miss]++;
	break_down(&profile->all, event, site, locator);
	if (event->is_small)
		break_down(&profile->small, event, site, locator);
}

void
profile_add_dropped(struct profile *profile, unsigned proc, struct sums sums)
{
	sums_add(&profile->procedures[proc], sums);
}

/* Takes over the value, which says what the sums are of. */
static json_t *
report_sums(const char *key, json_t *value, struct sums sums)
{
	json_t *row = must(json_object());

	if (key != NULL)
		json_object_set_new(row, key, value);
	json_object_set_new(row, "calls", json_integer((json_int_t)sums.calls));
	json_object_set_new(row, "hits", json_integer((json_int_t)MIN(sums.hits, sums.calls)));
	json_object_set_new(row, "bytes", json_integer((json_int_t)sums.bytes));
	json_object_set_new(row, "sum_s", json_real(clock_seconds(sums.took)));
	json_object_set_new(row, "max_s", json_real(clock_seconds(sums.longest)));
	return row;
}

static json_t *
report_ranking(struct ranking *ranking)
{
	size_t count = ranking_sort(ranking);
	json_t *rows = must(json_array());
	char text[ESCAPE_SIZE(PATH_MAX)];

	for (size_t i = 0; i < MIN(count, REPORTED_ROWS); i++) {
		const struct rank *rank = &ranking->rows[i];
		json_t *row;

		if (rank->label == NULL) {
			row = report_sums("uid", json_integer((json_int_t)rank->key), rank->sums);
		} else {
			escape_string(text, sizeof(text), rank->label);
			row = report_sums("path", json_string(text), rank->sums);
			json_object_set_new(row, "path_known", json_boolean(rank->settled));
		}
		json_array_append_new(rows, row);
	}
	return rows;
}

static json_t *
report_breakdown(struct breakdown *breakdown, struct sums total)
{
	return must(json_pack("{s:o, s:o, s:o, s:b}", "total", report_sums(NULL, NULL, total),
			      "users", report_ranking(&breakdown->users), "directories",
			      report_ranking(&breakdown->directories), "overflowed",
			      breakdown->users.overflowed || breakdown->directories.overflowed));
}

static json_t *
report_misses(const struct profile *profile)
{
	json_t *misses = must(json_object());

	for (enum miss_reason miss_reason = MISS_NONE + 1; miss_reason < MISS_COUNT; miss_reason++)
		if (profile->misses[miss_reason] > 0)
			json_object_set_new(misses, miss_word(miss_reason),
					    json_integer((json_int_t)profile->misses[miss_reason]));
	return misses;
}

json_t *
profile_report(struct profile *profile)
{
	json_t *procedures = must(json_array()), *report;
	struct sums total = { 0 };

	for (unsigned proc = 0; proc < PROC_FILE_COUNT; proc++) {
		struct sums sums = profile->procedures[proc];

		if (sums.calls == 0)
			continue;
		sums_add(&total, sums);
		json_array_append_new(
			procedures, report_sums("procedure", json_string(procs[proc].name), sums));
	}
	report = report_breakdown(&profile->all, total);
	json_object_set_new(report, "procedures", procedures);
	json_object_set_new(report, "misses", report_misses(profile));
	json_object_set_new(report, "small_files",
			    report_breakdown(&profile->small, profile->small.total));
	return report;
}
