#include "proxy/config/succession.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/config/settings.h"

#define NO_PLACE CONFIG_MAX_EXPORTS

struct fixture {
	const char *kind, *key, *name;
	size_t size;
};

#define FIXTURE(kind, type, key)                                                                   \
	{                                                                                          \
		kind, #key, #key " in [" kind "]", sizeof(((struct type *)NULL)->key)              \
	}

/* What a running daemon cannot change. */
static const struct fixture fixtures[] = {
	FIXTURE("export", config_export, port),
	FIXTURE("export", config_export, mount_port),
	FIXTURE("export", config_export, connections),
	FIXTURE("export", config_export, cluster_name),
	FIXTURE("cluster", config_cluster, servers),
	FIXTURE("cluster", config_cluster, tls),
	FIXTURE("cache", config, dirs),
	FIXTURE("proxy", config, port),
	FIXTURE("proxy", config, rpcbind),
	FIXTURE("proxy", config, unprivileged_clients),
	FIXTURE("proxy", config, locks),
	FIXTURE("proxy", config, lock_port),
	FIXTURE("proxy", config, threads),
	FIXTURE("proxy", config, control),
	FIXTURE("proxy", config, state_dir),
};

#define FIXTURE_COUNT (sizeof(fixtures) / sizeof(fixtures[0]))

_Static_assert(FIXTURE_COUNT + 3 <= SUCCESSION_MAX_HELD, "each may be held, and three more");

static bool
is_same(const struct config_export *old, const struct config_export *new)
{
	return strcmp(old->name, new->name) == 0 && strcmp(old->path, new->path) == 0;
}

/* As the registry of exports judges it at a start. */
static bool
is_renamed(const struct config_export *old, const struct config_export *new)
{
	for (size_t i = 0; i < old->server_count && strcmp(old->path, new->path) == 0; i++)
		if (config_servers_name(new->servers, new->server_count, &old->servers[i],
					&old->servers[i].address))
			return true;
	return false;
}

static void
pair_off(struct succession *plan, const struct config *old, const struct config *new,
	 bool (*fits)(const struct config_export *, const struct config_export *))
{
	for (size_t i = 0; i < new->export_count; i++) {
		for (size_t place = 0; place < old->export_count && plan->places[i] == NO_PLACE;
		     place++) {
			if (!plan->stays[place] && fits(&old->exports[place], &new->exports[i])) {
				plan->places[i] = place;
				plan->stays[place] = true;
			}
		}
	}
}

bool
succession_plan(struct succession *plan, const struct config *old, const struct config *new)
{
	*plan = (struct succession){ .count = old->export_count };
	for (size_t i = 0; i < new->export_count; i++)
		plan->places[i] = NO_PLACE;
	pair_off(plan, old, new, is_same);
	pair_off(plan, old, new, is_renamed);
	for (size_t i = 0; i < new->export_count; i++) {
		if (plan->places[i] != NO_PLACE)
			continue;
		if (plan->count == CONFIG_MAX_EXPORTS)
			return false;
		plan->stays[plan->count] = true;
		plan->places[i] = plan->count++;
	}
	return true;
}

static void
hold(struct succession *plan, const char *name)
{
	for (size_t i = 0; i < plan->held_count; i++)
		if (plan->held[i] == name)
			return;
	plan->held[plan->held_count++] = name;
}

static char *
spell(const struct setting *setting, const char *object)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (out != NULL) {
		setting->type->print(setting->type, object + setting->offset, out);
		fclose(out);
	}
	return text;
}

/* By a swap, so that a string stays where the daemon's threads have it. */
static void
keep_fixtures(struct succession *plan, const char *kind, void *old, void *new)
{
	for (const struct fixture *fixture = fixtures; fixture < fixtures + FIXTURE_COUNT;
	     fixture++) {
		const struct setting *setting;
		char *was, *is;

		if (strcmp(fixture->kind, kind) != 0)
			continue;
		setting = settings_find(settings_find_kind(fixture->kind), fixture->key);
		was = spell(setting, old);
		is = spell(setting, new);
		if (was == NULL || is == NULL || strcmp(was, is) != 0)
			hold(plan, fixture->name);
		free(was);
		free(is);
		for (size_t at = setting->offset; at < setting->offset + fixture->size; at++) {
			char byte = ((char *)old)[at];

			((char *)old)[at] = ((char *)new)[at];
			((char *)new)[at] = byte;
		}
	}
}

/* Caches that began in the middle of its writes would not know of those. */
static void
keep_uncached(struct succession *plan, struct config *new, size_t place)
{
	static const char name[] = "cache, for an export that had none";

	if (new->exports[place].cache)
		hold(plan, name);
	new->exports[place].cache = false;
	for (size_t at = 0; at < new->rule_count; at++) {
		struct config_rule *rule = &new->rules[at];

		if (rule->export == place && rule->cache) {
			hold(plan, name);
			rule->cache = false;
		}
	}
}

/* Whether an export before it, past or present, has its cluster_name. */
static bool
is_taken(const struct config *config, size_t place)
{
	for (size_t i = 0; i < place; i++)
		if (config->exports[i].cluster_name != NULL &&
		    strcmp(config->exports[i].cluster_name, config->exports[place].cluster_name) ==
			    0)
			return true;
	return false;
}

static void
keep_cluster(struct succession *plan, struct config *old, struct config *new)
{
	struct config_cluster *was = old->cluster;

	plan->keeps_keys = was == NULL || new->cluster == NULL || was->tls != new->cluster->tls;
	if (was != NULL && new->cluster != NULL) {
		keep_fixtures(plan, "cluster", was, new->cluster);
	} else if (was != NULL || new->cluster != NULL) {
		hold(plan, "[cluster]");
		old->cluster = new->cluster;
		new->cluster = was;
	}
	for (size_t place = old->export_count; place < new->export_count; place++) {
		char **name = &new->exports[place].cluster_name;

		if (*name != NULL && (new->cluster == NULL || is_taken(new, place))) {
			hold(plan, "cluster_name, for a new export");
			free(*name);
			*name = NULL;
		}
	}
}

bool
succession_apply(struct succession *plan, struct config *old, struct config *new,
		 const bool *cached)
{
	struct config_export *exports = calloc(plan->count, sizeof(*exports));

	if (exports == NULL)
		return false;
	for (size_t i = 0; i < new->export_count; i++)
		exports[plan->places[i]] = new->exports[i];
	for (size_t i = 0; i < new->rule_count; i++)
		new->rules[i].export = plan->places[new->rules[i].export];
	free(new->exports);
	new->exports = exports;
	new->export_count = plan->count;
	for (size_t place = 0; place < old->export_count; place++) {
		if (!plan->stays[place]) {
			exports[place] = old->exports[place];
			exports[place].retired = true;
			old->exports[place] = (struct config_export){ 0 };
			continue;
		}
		keep_fixtures(plan, "export", &old->exports[place], &exports[place]);
		if (!cached[place])
			keep_uncached(plan, new, place);
	}
	keep_cluster(plan, old, new);
	keep_fixtures(plan, "cache", old, new);
	keep_fixtures(plan, "proxy", old, new);
	return true;
}
