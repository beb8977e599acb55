#include "proxy/config/reload_plan.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/config/settings.h"

#define NO_INDEX CONFIG_MAX_EXPORTS

#define RESTART_SETTING(kind, type, key)                                                           \
	{                                                                                          \
		kind, #key, #key " in [" kind "]", sizeof(((struct type *)NULL)->key)              \
	}

/* A running daemon cannot change these settings. */
static const struct restart_setting {
	const char *kind, *key, *name;
	size_t size;
} restart_settings[] = {
	RESTART_SETTING("export", config_export, port),
	RESTART_SETTING("export", config_export, mount_port),
	RESTART_SETTING("export", config_export, connections),
	RESTART_SETTING("export", config_export, cluster_name),
	RESTART_SETTING("cluster", config_cluster, servers),
	RESTART_SETTING("cluster", config_cluster, tls),
	RESTART_SETTING("cache", config, dirs),
	RESTART_SETTING("proxy", config, port),
	RESTART_SETTING("proxy", config, rpcbind),
	RESTART_SETTING("proxy", config, unprivileged_clients),
	RESTART_SETTING("proxy", config, locks),
	RESTART_SETTING("proxy", config, lock_port),
	RESTART_SETTING("proxy", config, threads),
	RESTART_SETTING("proxy", config, control),
	RESTART_SETTING("proxy", config, state_dir),
};

#define RESTART_SETTING_COUNT (sizeof(restart_settings) / sizeof(restart_settings[0]))

_Static_assert(RESTART_SETTING_COUNT + 4 <= RELOAD_PLAN_MAX_NEEDS_RESTART,
	       "keep_uncached() and keep_cluster() add up to four names of their own");

static bool
is_same_export(const struct config_export *old, const struct config_export *new)
{
	return strcmp(old->name, new->name) == 0 && strcmp(old->path, new->path) == 0;
}

/*
 * An export counts as renamed if it keeps its path and one of its servers. The registry of exports
 * applies the same rule when the daemon starts.
 */
static bool
is_renamed(const struct config_export *old, const struct config_export *new)
{
	for (size_t i = 0; i < old->server_count && strcmp(old->path, new->path) == 0; i++)
		if (config_servers_contain(new->servers, new->server_count, &old->servers[i],
					   &old->servers[i].address))
			return true;
	return false;
}

/*
 * Gives each export of `new` that has no index yet the index of the first free export of `old` that
 * `matches` accepts.
 */
static void
match_exports(struct reload_plan *plan, const struct config *old, const struct config *new,
	      bool (*matches)(const struct config_export *, const struct config_export *))
{
	for (size_t i = 0; i < new->export_count; i++) {
		for (size_t index = 0; index < old->export_count && plan->indexes[i] == NO_INDEX;
		     index++) {
			if (!plan->active[index] &&
			    matches(&old->exports[index], &new->exports[i])) {
				plan->indexes[i] = index;
				plan->active[index] = true;
			}
		}
	}
}

bool
reload_plan_make(struct reload_plan *plan, const struct config *old, const struct config *new)
{
	*plan = (struct reload_plan){ .export_count = old->export_count };
	for (size_t i = 0; i < new->export_count; i++)
		plan->indexes[i] = NO_INDEX;
	match_exports(plan, old, new, is_same_export);
	match_exports(plan, old, new, is_renamed);
	for (size_t i = 0; i < new->export_count; i++) {
		if (plan->indexes[i] != NO_INDEX)
			continue;
		if (plan->export_count == CONFIG_MAX_EXPORTS)
			return false;
		plan->active[plan->export_count] = true;
		plan->indexes[i] = plan->export_count++;
	}
	return true;
}

static void
note_needs_restart(struct reload_plan *plan, const char *name)
{
	for (size_t i = 0; i < plan->needs_restart_count; i++)
		if (plan->needs_restart[i] == name)
			return;
	plan->needs_restart[plan->needs_restart_count++] = name;
}

static char *
format_setting(const struct config_setting *setting, const char *object)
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

/*
 * Gives `new` the values that `old` has for the restart-only settings of one section, and notes
 * those that differ. The fields are swapped and not copied, so that strings stay at the addresses
 * that other threads hold.
 */
static void
keep_restart_settings(struct reload_plan *plan, const char *kind, void *old, void *new)
{
	for (const struct restart_setting *entry = restart_settings;
	     entry < restart_settings + RESTART_SETTING_COUNT; entry++) {
		const struct config_setting *setting;
		char *old_value, *new_value;

		if (strcmp(entry->kind, kind) != 0)
			continue;
		setting = settings_find(settings_find_kind(entry->kind), entry->key);
		old_value = format_setting(setting, old);
		new_value = format_setting(setting, new);
		if (old_value == NULL || new_value == NULL || strcmp(old_value, new_value) != 0)
			note_needs_restart(plan, entry->name);
		free(old_value);
		free(new_value);
		for (size_t i = setting->offset; i < setting->offset + entry->size; i++) {
			char byte = ((char *)old)[i];

			((char *)old)[i] = ((char *)new)[i];
			((char *)new)[i] = byte;
		}
	}
}

/*
 * An export that started without caches stays uncached until a restart. Caches that were created
 * now would not know about the writes that are in flight.
 */
static void
keep_uncached(struct reload_plan *plan, struct config *new, size_t index)
{
	static const char name[] = "cache, for an export that had none";

	if (new->exports[index].cache)
		note_needs_restart(plan, name);
	new->exports[index].cache = false;
	for (size_t i = 0; i < new->rule_count; i++) {
		struct config_rule *rule = &new->rules[i];

		if (rule->export == index && rule->cache) {
			note_needs_restart(plan, name);
			rule->cache = false;
		}
	}
}

/* Returns whether an export with a lower index, active or retired, has the same cluster_name. */
static bool
is_cluster_name_taken(const struct config_export *exports, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (exports[i].cluster_name != NULL &&
		    strcmp(exports[i].cluster_name, exports[index].cluster_name) == 0)
			return true;
	return false;
}

/* The list of memcached nodes may change, but the tier cannot move between memcached and Redis. */
static void
keep_tier_engine(struct reload_plan *plan, struct config_cluster *old, struct config_cluster *new)
{
	struct config_endpoints running = old->memcached;

	if ((running.count == 0) == (new->memcached.count == 0))
		return;
	note_needs_restart(plan, "adding or removing memcached in [cluster]");
	old->memcached = new->memcached;
	new->memcached = running;
}

/*
 * Adding or removing [cluster] needs a restart. A new export may use a cluster_name at once only if
 * the daemon has a cluster, and no other export has had that name.
 */
static void
keep_cluster(struct reload_plan *plan, struct config *old, struct config *new)
{
	struct config_cluster *running = old->cluster;

	plan->keeps_cluster_keys =
		running == NULL || new->cluster == NULL || running->tls != new->cluster->tls;
	if (running != NULL && new->cluster != NULL) {
		keep_restart_settings(plan, "cluster", running, new->cluster);
		keep_tier_engine(plan, running, new->cluster);
	} else if (running != NULL || new->cluster != NULL) {
		note_needs_restart(plan, "[cluster]");
		old->cluster = new->cluster;
		new->cluster = running;
	}
	for (size_t index = old->export_count; index < new->export_count; index++) {
		char **name = &new->exports[index].cluster_name;

		if (*name != NULL &&
		    (new->cluster == NULL || is_cluster_name_taken(new->exports, index))) {
			note_needs_restart(plan, "cluster_name, for a new export");
			free(*name);
			*name = NULL;
		}
	}
}

bool
reload_plan_apply(struct reload_plan *plan, struct config *old, struct config *new,
		  const bool *cached)
{
	struct config_export *exports = calloc(plan->export_count, sizeof(*exports));

	if (exports == NULL)
		return false;
	for (size_t i = 0; i < new->export_count; i++)
		exports[plan->indexes[i]] = new->exports[i];
	for (size_t i = 0; i < new->rule_count; i++)
		new->rules[i].export = plan->indexes[new->rules[i].export];
	free(new->exports);
	new->exports = exports;
	new->export_count = plan->export_count;
	for (size_t index = 0; index < old->export_count; index++) {
		if (!plan->active[index]) {
			exports[index] = old->exports[index];
			exports[index].retired = true;
			old->exports[index] = (struct config_export){ 0 };
			continue;
		}
		keep_restart_settings(plan, "export", &old->exports[index], &exports[index]);
		if (!cached[index])
			keep_uncached(plan, new, index);
	}
	keep_cluster(plan, old, new);
	keep_restart_settings(plan, "cache", old, new);
	keep_restart_settings(plan, "proxy", old, new);
	return true;
}
