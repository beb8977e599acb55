#include "proxy/control/status.h"

#include <string.h>
#include <sys/param.h>

#include "proxy/base/descriptors.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/blocks.h"
#include "proxy/cluster/cluster.h"
#include "proxy/config/escape.h"
#include "proxy/invalidation/invalidation.h"
#include "proxy/limits/limits.h"
#include "proxy/meta/meta.h"
#include "proxy/metrics/process.h"

#define FORMAT 1

enum grade {
	GRADE_OK,
	GRADE_DEGRADED,
	GRADE_DOWN,
};

static const char *const grade_names[] = { "ok", "degraded", "down" };

/* JSON holds only UTF-8. */
static json_t *
text(const char *string)
{
	char escaped[ESCAPE_SIZE(CONFIG_MAX_PATH)];
	json_t *json = json_string(string);

	return json != NULL ? json : json_string(escape_string(escaped, sizeof(escaped), string));
}

static void
set(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, must(value));
}

static void
set_count(json_t *object, const char *key, uint64_t count)
{
	set(object, key, json_integer((json_int_t)count));
}

static json_t *
address_text(const union address *address)
{
	char formatted[ADDRESS_TEXT_SIZE];

	return json_string(address_format(address, formatted));
}

/* One that has left the conf file still serves while no other link is up. */
static bool
is_drained(const struct monitored_link *watch)
{
	return watch->admin_state == LINK_ADMIN_DRAINED ||
	       (watch->admin_state == LINK_ADMIN_LEAVING &&
		(watch->max_use == LINK_USE_COMMIT_ONLY ||
		 watch->monitor->export->links.up_since != 0));
}

static const char *
reason_of(const struct monitored_link *watch, struct errmsg *room)
{
	if (watch->admin_state == LINK_ADMIN_LEAVING)
		return "it has left the conf file";
	if (watch->admin_state == LINK_ADMIN_DRAINED && watch->link->in_flight > 0)
		return "its last calls are in flight";
	return monitor_link_reason(watch, room);
}

static json_t *
describe_link(const struct monitored_link *watch, int64_t now)
{
	const struct link_entry *member = watch->entry;
	const struct link *link = watch->link;
	const union address *local = &member->endpoints.local;
	int64_t round_trip_us = watch->prober.rtt / MICROSECOND;
	json_t *json = must(json_object());

	set(json, "server", address_text(&member->endpoints.server));
	set(json, "local",
	    address_text(local->any.sa_family != AF_UNSPEC ? local : &watch->prober.local));
	set(json, "host", member->server->host != NULL ? text(member->server->host) : json_null());
	set_count(json, "node", member->node);
	set(json, "state",
	    json_string(is_drained(watch) ? "drained"
					  : health_state_name(monitor_link_state(watch))));
	set(json, "reason", text(reason_of(watch, &(struct errmsg){ 0 })));
	set_count(json, "since_s", (uint64_t)((now - watch->health.since) / SECOND));
	set(json, "rtt_ms",
	    round_trip_us > 0 ? json_real((double)round_trip_us / 1000) : json_null());
	set_count(json, "in_flight", link->in_flight);
	set_count(json, "calls", link->calls);
	set_count(json, "errors", link->errors);
	set_count(json, "bytes_read", link->bytes_read);
	set_count(json, "bytes_written", link->bytes_written);
	set_count(json, "calls_per_s", (uint64_t)(watch->calls.per_second + 0.5));
	set_count(json, "read_bytes_per_s", (uint64_t)watch->bytes_read.per_second);
	set_count(json, "written_bytes_per_s", (uint64_t)watch->bytes_written.per_second);
	set(json, "latency", histogram_report(&link->latency));
	return json;
}

/* A name that has given no link is shown as one that is down, so that it is not overlooked. */
static json_t *
describe_barren_host(const struct hostname *host, int64_t since, int64_t now)
{
	const struct resolver *resolver = &host->resolver;
	struct link link = { 0 };
	struct monitored_link watch = { .entry = &(struct link_entry){ .server = host->server },
					.link = &link };
	json_t *json;

	watch.health.since = since;
	if (resolver->has_resolved)
		errmsg_set(&watch.health.reason, "%s has no address that can be used",
			   resolver->host);
	else
		errmsg_set(&watch.health.reason, "%s",
			   resolver->due_at == 0 ? "resolving" : resolver->errmsg.text);
	json = describe_link(&watch, now);
	set(json, "server", text(resolver->host));
	return json;
}

static json_t *
time_to_live(int64_t span)
{
	if (span == CONFIG_FOREVER)
		return json_string("forever");
	return span % SECOND == 0 ? json_integer(span / SECOND) : json_real(clock_seconds(span));
}

/* dir_ttl plays no part without a ttl. */
static json_t *
describe_staleness(const char *path, bool cache, int64_t ttl, int64_t dir_ttl)
{
	json_t *json = must(json_object());

	set(json, "path", text(path));
	set(json, "cache", json_boolean(cache));
	set(json, "ttl_s", time_to_live(cache ? ttl : 0));
	set(json, "dir_ttl_s", time_to_live(cache && ttl > 0 ? dir_ttl : 0));
	return json;
}

static json_t *
list_staleness(const struct config *config, size_t index)
{
	const struct config_export *export = &config->exports[index];
	json_t *list = must(json_array());

	if (config_rule_at(config, index, export->name) == NULL)
		json_array_append_new(list, describe_staleness(export->name, export->cache,
							       export->ttl, export->dir_ttl));
	for (size_t i = 0; i < config->rule_count; i++) {
		const struct config_rule *rule = &config->rules[i];

		if (rule->export == index)
			json_array_append_new(list, describe_staleness(rule->path, rule->cache,
								       rule->ttl, rule->dir_ttl));
	}
	return list;
}

static json_t *
describe_disk(const struct disk_stats *stats)
{
	json_t *json = must(json_object());

	set(json, "path", text(stats->path));
	set(json, "state", json_string(stats->state));
	set(json, "reason", text(stats->reason));
	set_count(json, "bytes", stats->bytes);
	set_count(json, "read_bytes", stats->read_bytes);
	set_count(json, "written_bytes", stats->written_bytes);
	set_count(json, "errors", stats->errors);
	return json;
}

static json_t *
describe_blocks(const struct service *service)
{
	struct blocks_stats stats = blocks_stats(service->blocks);
	json_t *json = must(json_object()), *disks = must(json_array());

	for (size_t i = 0; i < service->config->dirs.count; i++) {
		struct disk_stats disk = blocks_disk_stats(service->blocks, i);

		json_array_append_new(disks, describe_disk(&disk));
	}
	set_count(json, "hits", stats.hits);
	set_count(json, "misses", stats.misses);
	set_count(json, "hit_bytes", stats.hit_bytes);
	set_count(json, "miss_bytes", stats.miss_bytes);
	set_count(json, "prefetched_bytes", stats.prefetched_bytes);
	set_count(json, "files", stats.files);
	set_count(json, "memory_bytes", stats.memory_bytes);
	set_count(json, "memory_limit", stats.memory_limit);
	set_count(json, "index_bytes", stats.index_bytes);
	set_count(json, "disk_bytes", stats.disk_bytes);
	set_count(json, "disk_limit", stats.disk_limit);
	set(json, "disks", disks);
	return json;
}

static json_t *
describe_cache(const struct service *service, const struct meta_stats *stats)
{
	json_t *json = must(json_object()), *metadata = must(json_object());

	set_count(metadata, "hits", stats->hits);
	set_count(metadata, "misses", stats->misses);
	set_count(metadata, "files", stats->files);
	set_count(metadata, "bytes", stats->bytes);
	set_count(metadata, "limit", stats->limit);
	set(json, "metadata", metadata);
	set(json, "blocks", describe_blocks(service));
	return json;
}

static json_t *
describe_export(const struct monitor *monitor, enum grade *worst, int64_t now)
{
	const struct config_export *config = monitor->export->config;
	json_t *json = must(json_object()), *links = must(json_array());
	const struct hostname *host;
	enum grade grade;
	size_t up = 0, drained = 0;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		if (monitor->table.entries[i].server == NULL)
			continue;
		json_array_append_new(links, describe_link(monitor->mlinks[i], now));
		if (is_drained(monitor->mlinks[i]))
			drained++;
		else
			up += monitor_link_state(monitor->mlinks[i]) == LINK_UP;
	}
	LIST_FOREACH(host, &monitor->hostnames.list, entry)
		if (host->server != NULL && !host->has_links)
			json_array_append_new(links,
					      describe_barren_host(host, monitor->started_at, now));
	if (up == 0)
		grade = GRADE_DOWN;
	else
		grade = up + drained < json_array_size(links) ? GRADE_DEGRADED : GRADE_OK;
	*worst = MAX(*worst, grade);

	set(json, "name", text(config->name));
	set(json, "path", text(config->path));
	set(json, "health", json_string(grade_names[grade]));
	set(json, "routing", json_string(config_routing_name(config->routing)));
	set(json, "read_only", json_boolean(config->read_only));
	set(json, "tls", json_boolean(config->tls));
	set(json, "links", links);
	return json;
}

/* A drain spares the last link, but the others may have left the conf file since. */
static bool
is_all_drained(const struct monitor *monitor)
{
	bool any = false;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		if (monitor->table.entries[i].server == NULL)
			continue;
		if (monitor->mlinks[i]->admin_state == LINK_ADMIN_ENABLED)
			return false;
		any |= monitor->mlinks[i]->admin_state == LINK_ADMIN_DRAINED;
	}
	return any;
}

static json_t *
list_warnings(const struct service *service, struct monitor *const *monitors,
	      const struct meta_stats *stats)
{
	const struct config *config = service->config;
	json_t *warnings = must(json_array());

	for (size_t i = 0; i < config->warning_count; i++)
		json_array_append_new(warnings, text(config->warnings[i]));
	for (size_t i = 0; i < config->export_count; i++)
		if (service->exports[i].bare_refused)
			json_array_append_new(
				warnings,
				json_sprintf(
					"%s: some files have handles that leave no room to name "
					"the export; see the log",
					ESCAPED(config->exports[i].name)));
	for (size_t i = 0; i < config->export_count; i++)
		if (is_all_drained(monitors[i]))
			json_array_append_new(warnings,
					      json_sprintf("%s: all its servers are drained; run "
							   "nfsplus resume for one of them",
							   ESCAPED(config->exports[i].name)));
	if (fd_shortage_is_recent())
		json_array_append_new(warnings, text(FD_SHORTAGE_MESSAGE));
	if (stats->recently_full)
		json_array_append_new(warnings, text("the files in use do not fit in the metadata "
						     "cache; raise metadata_memory in [cache]"));
	if (blocks_stats(service->blocks).index_full)
		json_array_append_new(warnings,
				      text("the index of the cache disks fills its memory, so they "
					   "take no more files; raise block_memory in [cache]"));
	return warnings;
}

json_t *
status_report(const struct service *service, struct monitor *const *monitors,
	      const struct locks *locks, int64_t started_at, int64_t now)
{
	json_t *json = must(json_object()), *exports = must(json_array()),
	       *buffers = must(json_object());
	struct meta_stats stats = meta_stats(service->meta);
	enum grade worst = GRADE_OK;

	for (size_t i = 0; i < service->config->export_count; i++) {
		json_t *export;

		if (service->config->exports[i].retired)
			continue;
		export = describe_export(monitors[i], &worst, now);
		set(export, "staleness", list_staleness(service->config, i));
		figures_report_export(&service->stats, i, export);
		json_array_append_new(exports, export);
	}
	set_count(buffers, "used", service->budget.used);
	set_count(buffers, "limit", service->budget.limit);

	set_count(json, "format", FORMAT);
	set(json, "health", json_string(grade_names[worst]));
	set(json, "version", json_string(PACKAGE_VERSION));
	set(json, "conf_digest", json_string(service->config->digest));
	set_count(json, "uptime_s", (uint64_t)((now - started_at) / SECOND));
	set(json, "locks", json_string(service->config->locks == LOCKS_NAS ? "nas" : "local"));
	set(json, "lock_trouble",
	    locks_trouble(locks) != NULL ? json_string(locks_trouble(locks)) : json_null());
	set(json, "nas_locks", locks_report(locks));
	set(json, "warnings", list_warnings(service, monitors, &stats));
	locks_add_warnings(locks, json_object_get(json, "warnings"), now);
	set(json, "buffers", buffers);
	set(json, "limits", limits_report(service->limits));
	set(json, "exports", exports);
	set(json, "cache", describe_cache(service, &stats));
	if (service->cluster != NULL)
		set(json, "cluster",
		    cluster_report(service->cluster, json_object_get(json, "warnings")));
	invalidation_report(service->cluster, json);
	set(json, "process", process_report());
	figures_report(&service->stats, json);
	return json;
}
