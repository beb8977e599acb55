#include "proxy/doctor/cluster.h"

#include <string.h>

#include "proxy/cli/units.h"
#include "proxy/config/escape.h"

static const char *
text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL ? text : "";
}

static bool
is(const json_t *object, const char *state)
{
	return strcmp(text_of(object, "state"), state) == 0;
}

/* A reason has its names escaped already, and may end in its way out. */
static void
pass_on(enum level level, const char *reason, const char *otherwise, struct findings *findings)
{
	const char *safe = escape_is_printable(reason) ? reason : ESCAPED(reason);
	const char *mend = strrchr(safe, ';');

	if (mend != NULL && mend[1] == ' ')
		findings_add(findings, level, "%.*s\n%s", (int)(mend - safe), safe, mend + 2);
	else
		findings_add(findings, level, "%s\n%s", safe, otherwise);
}

static void
judge_files(const struct cluster_facts *facts, const struct config_cluster *config,
	    struct findings *findings)
{
	findings_about(findings, "cluster-keys", "[cluster]");
	if (facts->failure.text[0] != '\0' && !facts->root)
		findings_add(findings, LEVEL_SKIPPED, "%s\nrun this as root", facts->failure.text);
	else if (facts->failure.text[0] != '\0')
		pass_on(LEVEL_PROBLEM, facts->failure.text,
			"mend that file, as the daemon does not start without it", findings);
	else if (!facts->password_is_public)
		findings_add(findings, LEVEL_OK, "its files are in order");
	if (facts->password_is_public)
		findings_add(findings, LEVEL_WARNING, "any user can read %s\n\"chmod 600\" it",
			     ESCAPED(config->password_file));
}

static void
judge_memory(const json_t *node, struct findings *findings)
{
	const char *policy = text_of(node, "policy");
	char limit[UNITS_TEXT_SIZE];

	units_scaled(json_number_value(json_object_get(node, "memory_limit")), 1024, limit);
	findings_about(findings, "engine-memory", text_of(node, "server"));
	if (!json_is_true(json_object_get(node, "has_maxmemory")))
		findings_add(
			findings, LEVEL_WARNING,
			"it has no maxmemory, so half of its machine's memory is counted on: %s\n"
			"set maxmemory on it, all the more in a container",
			limit);
	else if (json_is_true(json_object_get(node, "full")))
		findings_add(findings, LEVEL_WARNING,
			     "its %s are full\nraise its maxmemory, or add nodes", limit);
	else
		findings_add(findings, LEVEL_OK, "it may use %s", limit);
	if (strstr(policy, "lfu") != NULL)
		findings_add(findings, LEVEL_WARNING,
			     "under %s it keeps no idle times, so old data never makes way\n"
			     "set its maxmemory-policy to volatile-lru",
			     ESCAPED(policy));
	else if (strncmp(policy, "allkeys", strlen("allkeys")) == 0)
		findings_add(findings, LEVEL_NOTE,
			     "under %s it may evict news of changes, and all hosts then check "
			     "everything again\n"
			     "set its maxmemory-policy to volatile-lru",
			     ESCAPED(policy));
	else if (strcmp(policy, "noeviction") == 0)
		findings_add(findings, LEVEL_NOTE,
			     "under noeviction it refuses news of changes if it ever fills up\n"
			     "set its maxmemory-policy to volatile-lru");
}

static void
judge_node(const json_t *node, struct findings *findings)
{
	findings_about(findings, "engine", text_of(node, "server"));
	if (is(node, "up")) {
		findings_add(findings, LEVEL_OK, "it answers, and lets this host in");
		judge_memory(node, findings);
	} else if (is(node, "connecting")) {
		findings_add(findings, LEVEL_PROBLEM,
			     "it has not been reached yet\ncheck that its name resolves");
	} else {
		pass_on(is(node, "slow") ? LEVEL_WARNING : LEVEL_PROBLEM, text_of(node, "reason"),
			is(node, "down")   ? "start it, or check servers and tls in [cluster], and "
					     "the firewalls on the way"
			: is(node, "slow") ? "look at its load, or raise timeout in [cluster]"
					   : "see its log, and the rights of its user",
			findings);
	}
}

void
cluster_judge(const struct cluster_facts *facts, const struct config_cluster *config,
	      struct findings *findings)
{
	const json_t *node;
	bool all_up = true;
	size_t i;

	judge_files(facts, config, findings);
	json_array_foreach(json_object_get(facts->engine, "nodes"), i, node) {
		judge_node(node, findings);
		all_up = all_up && is(node, "up");
	}
	findings_about(findings, "engine", "[cluster]");
	if (facts->engine == NULL)
		findings_add(findings, LEVEL_SKIPPED,
			     "it is not tried without its files\nsee cluster-keys");
	else if (all_up && !is(facts->engine, "up"))
		findings_add(findings, LEVEL_PROBLEM,
			     "some of its slots have no node\nrun: valkey-cli --cluster fix");
}
