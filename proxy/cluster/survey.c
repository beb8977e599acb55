#include "proxy/cluster/survey.h"

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/base/plural.h"

#define WARNING_LASTS MINUTE
#define MAX_NODE_WARNINGS 3

static const char *const trouble_names[] = {
	[TROUBLE_NONE] = "up",     [TROUBLE_UNTRIED] = "connecting", [TROUBLE_DOWN] = "down",
	[TROUBLE_SLOW] = "slow",   [TROUBLE_LOGIN] = "refused",      [TROUBLE_TLS] = "untrusted",
	[TROUBLE_UNFIT] = "unfit",
};

static const char *const mode_names[] = {
	[MODE_UNKNOWN] = NULL,
	[MODE_STANDALONE] = "standalone",
	[MODE_CLUSTER] = "cluster",
};

struct totals {
	uint64_t used, limit;
	unsigned troubled, full, primaries;
	const char *first_full;
};

unsigned
survey_served(const struct survey *survey)
{
	unsigned served = 0;

	for (unsigned i = 0; i < survey->count; i++)
		if (survey->sentries[i] != NULL && survey->sentries[i]->node->in_use)
			served += survey->sentries[i]->slots;
	return served;
}

bool
survey_shows(const struct survey *survey, const struct sentry *sentry)
{
	return sentry->slots > 0 || (sentry->seed && survey->owned == 0);
}

static bool
is_recent(int64_t time)
{
	return time != 0 && clock_now() - time < WARNING_LASTS;
}

static json_t *
describe_node(struct engine *engine, const struct sentry *sentry, struct totals *totals,
	      json_t *warnings)
{
	struct node_state state = nodes_state(engine, sentry->node);
	uint64_t used = sentry->node->used, limit = sentry->node->limit;
	bool troubled = state.trouble != TROUBLE_NONE && state.trouble != TROUBLE_UNTRIED;
	bool full = !troubled && (is_recent(sentry->node->refused_at) || used > limit - limit / 50);

	if (troubled && totals->troubled++ < MAX_NODE_WARNINGS)
		json_array_append_new(
			warnings, json_sprintf("the cluster's engine at %s is %s: %s", sentry->name,
					       state.trouble == TROUBLE_DOWN   ? "down"
					       : state.trouble == TROUBLE_SLOW ? "slow"
									       : "out of use",
					       state.reason.text));
	if (full && totals->full++ == 0)
		totals->first_full = sentry->name;
	if (sentry->slots > 0) {
		totals->used += used;
		totals->limit += limit;
	}
	return must(json_pack("{s:s, s:s, s:s?, s:i, s:I, s:I, s:b, s:s?, s:b}", "server",
			      sentry->name, "state", trouble_names[state.trouble], "reason",
			      troubled ? state.reason.text : NULL, "slots", (int)sentry->slots,
			      "memory_bytes", (json_int_t)used, "memory_limit", (json_int_t)limit,
			      "has_maxmemory", sentry->has_maxmemory, "policy",
			      sentry->policy[0] != '\0' ? sentry->policy : NULL, "full", full));
}

static void
warn(const struct survey *survey, struct engine *engine, const struct totals *totals,
     json_t *warnings)
{
	unsigned orphans = SLOT_COUNT - survey->owned;

	if (totals->troubled > MAX_NODE_WARNINGS)
		json_array_append_new(
			warnings,
			json_sprintf("%u nodes of the cluster's engine are out of use in all",
				     totals->troubled));
	if (totals->full > 0)
		json_array_append_new(warnings,
				      json_sprintf("the cluster's engine is full at %s%s; raise "
						   "its maxmemory, or add nodes",
						   totals->first_full,
						   totals->full > 1 ? " and others" : ""));
	if (survey->mode == MODE_CLUSTER && survey->owned < SLOT_COUNT)
		json_array_append_new(warnings,
				      json_sprintf("%u slot%s of the cluster's engine %s no node",
						   orphans, plural(orphans),
						   orphans == 1 ? "has" : "have"));
	if (survey->mode == MODE_STANDALONE && totals->primaries > 1)
		json_array_append_new(
			warnings, json_string("servers in [cluster] lists several primaries that "
					      "are no Cluster; only the first that is up is used"));
	pthread_mutex_lock(&engine->lock);
	if (is_recent(engine->complained_at))
		json_array_append_new(warnings,
				      json_sprintf("the cluster's engine refuses commands: %s",
						   engine->complaint.text));
	pthread_mutex_unlock(&engine->lock);
}

json_t *
survey_report(const struct survey *survey, struct engine *engine, json_t *warnings)
{
	unsigned served = survey_served(survey);
	json_t *nodes = must(json_array());
	struct totals totals = { 0 };

	for (unsigned i = 0; i < survey->count; i++) {
		const struct sentry *sentry = survey->sentries[i];

		if (sentry == NULL)
			continue;
		totals.primaries += sentry->seed && sentry->node->in_use;
		if (survey_shows(survey, sentry))
			json_array_append_new(nodes,
					      describe_node(engine, sentry, &totals, warnings));
	}
	warn(survey, engine, &totals, warnings);
	return must(json_pack("{s:s, s:s?, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "state",
			      served == SLOT_COUNT ? "up"
			      : served > 0         ? "degraded"
						   : "down",
			      "mode", mode_names[survey->mode], "tls",
			      engine->terms.keys.tls != NULL, "memory_bytes",
			      (json_int_t)totals.used, "memory_limit", (json_int_t)totals.limit,
			      "commands", (json_int_t)engine->commands, "unanswered",
			      (json_int_t)engine->unanswered, "skipped",
			      (json_int_t)engine->skipped, "errors", (json_int_t)engine->errors,
			      "redirects", (json_int_t)engine->redirects, "nodes", nodes));
}
