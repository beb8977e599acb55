#include "proxy/limits/limits.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"
#include "proxy/limits/limits_stage.h"

struct limits *
limits_new(const struct config *config, const struct mem_budget *budget)
{
	struct limits *limits = NEW(struct limits);

	pthread_mutex_init(&limits->lock, NULL);
	limits->budget = budget;
	TAILQ_INIT(&limits->order);
	limits->scheduler = scheduler_new();
	limits_update(limits, config);
	return limits;
}

void
limits_update(struct limits *limits, const struct config *config)
{
	pthread_mutex_lock(&limits->lock);
	limits->enabled = config->limit_count > 0;
	scheduler_configure(limits->scheduler, config);
	pthread_mutex_unlock(&limits->lock);
}

void
limits_free(struct limits *limits)
{
	scheduler_free(limits->scheduler);
	pthread_mutex_destroy(&limits->lock);
	free(limits);
}

struct stage *
limits_add_stage(struct limits *limits, const struct linkset *links, struct event_base *base,
		 struct stage *next)
{
	size_t export_index = 0;

	pthread_mutex_lock(&limits->lock);
	while (limits->exports[export_index] != NULL && limits->exports[export_index] != links)
		export_index++;
	if (limits->exports[export_index] == NULL)
		limits->exports[export_index] = links;
	pthread_mutex_unlock(&limits->lock);
	return limits_stage_new(limits, export_index, base, next);
}

uint64_t
limits_max_rate(const struct limits *limits, const struct credential *caller, uint32_t call_size)
{
	if (limits == NULL || !limits->enabled)
		return CONFIG_UNLIMITED;
	return scheduler_max_rate(limits->scheduler, caller, call_size);
}

static json_t *
ceiling_to_json(uint64_t per_second)
{
	return per_second != CONFIG_UNLIMITED ? json_integer((json_int_t)per_second) : json_null();
}

static json_t *
stats_to_json(const struct limit_stats *stats)
{
	return must(json_pack("{s:s, s:o, s:o, s:i, s:I, s:I, s:I, s:I, s:f}", "name", stats->name,
			      "rate", ceiling_to_json(stats->rate), "iops",
			      ceiling_to_json(stats->iops), "weight", (int)stats->weight, "calls",
			      (json_int_t)stats->calls, "bytes", (json_int_t)stats->bytes,
			      "waiting", (json_int_t)stats->waiting, "jukeboxes",
			      (json_int_t)stats->jukeboxes, "delayed_s", stats->delayed));
}

json_t *
limits_report(struct limits *limits)
{
	json_t *list = must(json_array());
	const struct limit_stats *stats;

	pthread_mutex_lock(&limits->lock);
	for (size_t i = 0; (stats = scheduler_stats(limits->scheduler, i)) != NULL; i++)
		json_array_append_new(list, stats_to_json(stats));
	pthread_mutex_unlock(&limits->lock);
	return list;
}
