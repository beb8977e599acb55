#include "proxy/admin/status_report.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "proxy/blocks/blocks.h"
#include "proxy/cluster/cluster.h"
#include "proxy/fence/fences.h"
#include "proxy/invalidation/invalidation.h"
#include "proxy/kernel/kernel_cache.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/memory.h"
#include "proxy/limits/limits.h"
#include "proxy/meta/meta.h"
#include "proxy/router/coherence.h"
#include "proxy/shared_meta/shared_meta.h"
#include "proxy/state/mounted_paths.h"
#include "proxy/trace/path_lookup.h"
#include "proxy/writes/file_names.h"
#include "proxy/writes/unstable.h"

#define FORMAT 1

#define MAX_HELD_SHOWN 32

#define ADD_WARNING(warnings, ...) json_array_append_new(warnings, json_sprintf(__VA_ARGS__))

/* A shorter wait for a fence is a normal part of a failover. */
#define WARN_AFTER (10 * SECOND)

enum health_level {
	HEALTH_LEVEL_OK,
	HEALTH_LEVEL_DEGRADED,
	HEALTH_LEVEL_DOWN,
};

static const char *const health_names[] = { "ok", "degraded", "down" };

/* JSON holds only UTF-8, so any other string is escaped. */
static json_t *
utf8_string(const char *string)
{
	char escaped[ESCAPE_SIZE(CONFIG_MAX_PATH)];
	json_t *json = json_string(string);

	return json != NULL ? json : json_string(escape_string(escaped, sizeof(escaped), string));
}

static void
set_member(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, must(value));
}

/* A NULL `string` gives null. */
static void
set_string(json_t *object, const char *key, const char *string)
{
	set_member(object, key, string != NULL ? utf8_string(string) : json_null());
}

static void
set_count(json_t *object, const char *key, uint64_t count)
{
	set_member(object, key, json_integer((json_int_t)count));
}

static json_t *
address_string(const union address *address)
{
	char formatted[ADDRESS_TEXT_SIZE];

	return json_string(address_format(address, formatted));
}

/* A link that has left the conf file is not drained while it serves for lack of another. */
static bool
is_drained(const struct monitored_link *mlink)
{
	return mlink->admin_state == LINK_ADMIN_DRAINED ||
	       (mlink->admin_state == LINK_ADMIN_LEAVING &&
		(mlink->max_use == LINK_USE_COMMIT_ONLY ||
		 mlink->monitor->export->links.up_since != 0));
}

static const char *
describe_link_reason(const struct monitored_link *mlink, struct errmsg *buffer)
{
	if (mlink->admin_state == LINK_ADMIN_LEAVING)
		return mlink->entry->leaving_reason;
	if (mlink->admin_state == LINK_ADMIN_DRAINED && mlink->link->in_flight > 0)
		return "its last calls are in flight";
	return monitor_link_reason(mlink, buffer);
}

static json_t *
describe_link(const struct monitored_link *mlink, int64_t now)
{
	const struct link_entry *entry = mlink->entry;
	const struct link *link = mlink->link;
	const struct shared_link *shared = &mlink->user.monitor->shared;
	const struct prober *prober = &mlink->user.monitor->prober;
	const union address *local = entry->endpoints.local.any.sa_family != AF_UNSPEC
					     ? &entry->endpoints.local
					     : &prober->local;
	int64_t round_trip_us = prober->rtt / MICROSECOND;
	json_t *json = must(json_object());

	set_member(json, "server", address_string(&entry->endpoints.server));
	set_member(json, "local", address_string(local));
	set_string(json, "host", entry->server->host);
	set_count(json, "node", entry->node);
	set_string(json, "state",
		   is_drained(mlink) ? "drained" : health_state_name(monitor_link_state(mlink)));
	set_string(json, "reason", describe_link_reason(mlink, &(struct errmsg){ 0 }));
	set_count(json, "since_s", (uint64_t)((now - mlink->health.since) / SECOND));
	set_member(json, "rtt_ms",
		   round_trip_us > 0 ? json_real((double)round_trip_us / 1000) : json_null());
	set_count(json, "connections", shared->conns + (prober->step == PROBER_PROBING));
	set_count(json, "in_flight", link->in_flight);
	set_count(json, "calls", link->calls);
	set_count(json, "errors", link->errors);
	set_count(json, "bytes_read", link->bytes_read);
	set_count(json, "bytes_written", link->bytes_written);
	set_count(json, "calls_per_s", (uint64_t)(mlink->calls.per_second + 0.5));
	set_count(json, "read_bytes_per_s", (uint64_t)mlink->bytes_read.per_second);
	set_count(json, "written_bytes_per_s", (uint64_t)mlink->bytes_written.per_second);
	set_member(json, "latency", histogram_report(&link->latency));
	return json;
}

/* A host name without a link is shown as a link that is down, so that it is not overlooked. */
static json_t *
describe_unresolved_host(const struct hostname *host, int64_t since, int64_t now)
{
	const struct resolver *resolver = host->resolver;
	struct monitored_link mlink = { .entry = &(struct link_entry){ .server = host->server },
					.link = &(struct link){ .node = 0 },
					.user.monitor = &(struct link_monitor){ .prober.rtt = 0 },
					.health.since = since };
	json_t *json;

	if (resolver->has_resolved)
		errmsg_set(&mlink.health.reason, "%s has no address that can be used",
			   resolver->host);
	else
		errmsg_set(&mlink.health.reason, "%s",
			   resolver->due_at == 0 ? "resolving" : resolver->errmsg.text);
	json = describe_link(&mlink, now);
	set_string(json, "server", resolver->host);
	return json;
}

static json_t *
describe_ttl(int64_t span)
{
	if (span == CONFIG_FOREVER)
		return json_string("forever");
	return span % SECOND == 0 ? json_integer(span / SECOND) : json_real(clock_seconds(span));
}

/* `dir_ttl` has no effect without a `ttl`. */
static json_t *
describe_staleness(const char *path, bool cache, int64_t ttl, int64_t dir_ttl)
{
	return must(json_pack("{s:o, s:b, s:o, s:o}", "path", utf8_string(path), "cache", cache,
			      "ttl_s", describe_ttl(cache ? ttl : 0), "dir_ttl_s",
			      describe_ttl(cache && ttl > 0 ? dir_ttl : 0)));
}

/* A rule is not reported as checked until the caches have its real path. */
static json_t *
describe_rule(const struct status_source *source, size_t index)
{
	static const char *const states[] = { [RULE_UNCHECKED] = "unchecked",
					      [RULE_MATCHES] = "matches",
					      [RULE_MATCHES_NOTHING] = "matches_nothing",
					      [RULE_UNKNOWN] = "unknown" };
	const struct config_rule *rule = &source->active->config->rules[index];
	const struct rule_path *path = &source->rule_paths->rules[index];
	json_t *json = describe_staleness(path->written, rule->cache, rule->ttl, rule->dir_ttl);
	const char *reason;
	enum rule_state state = rule_path_state(path, &reason);

	if (state == RULE_MATCHES && source->rule_paths->changed)
		state = RULE_UNCHECKED;
	set_string(json, "rule", rule->name);
	set_string(json, "state", states[state]);
	set_string(json, "reason", reason);
	set_string(json, "real_path", source->with_paths ? path->real : NULL);
	return json;
}

/* A path with a "*" has its own warning, from the conf file. */
static void
add_rule_warnings(const struct status_source *source, json_t *warnings)
{
	for (size_t i = 0; i < source->rule_paths->count; i++) {
		const struct rule_path *path = &source->rule_paths->rules[i];
		const char *reason;

		if (rule_path_state(path, &reason) == RULE_MATCHES_NOTHING &&
		    strchr(path->written, '*') == NULL)
			ADD_WARNING(
				warnings,
				"[rule %s] matches nothing: %s: %s; correct its path or make the "
				"directory, and run nfsplus reload",
				ESCAPED(source->active->config->rules[i].name),
				ESCAPED(path->written), reason);
	}
}

static json_t *
list_staleness(const struct status_source *source, size_t index)
{
	const struct config *config = source->active->config;
	const struct config_export *export = &config->exports[index];
	json_t *list = must(json_array());

	if (config_find_rule(config, index, export->name) == NULL)
		json_array_append_new(list, describe_staleness(export->name, export->cache,
							       export->ttl, export->dir_ttl));
	for (size_t i = 0; i < config->rule_count; i++)
		if (config->rules[i].export == index)
			json_array_append_new(list, describe_rule(source, i));
	return list;
}

static json_t *
describe_disk(const struct disk_stats *stats)
{
	json_t *json = must(json_object());

	set_string(json, "path", stats->path);
	set_string(json, "state", stats->state);
	set_string(json, "reason", stats->reason);
	set_count(json, "bytes", stats->bytes);
	set_count(json, "read_bytes", stats->read_bytes);
	set_count(json, "written_bytes", stats->written_bytes);
	set_count(json, "errors", stats->errors);
	return json;
}

static json_t *
describe_blocks(const struct status_source *source)
{
	struct blocks_stats stats = blocks_stats(source->blocks);
	json_t *json = must(json_object()), *disks = must(json_array());

	for (size_t i = 0; i < source->active->config->dirs.count; i++) {
		struct disk_stats disk = blocks_disk_stats(source->blocks, i);

		json_array_append_new(disks, describe_disk(&disk));
	}
	set_count(json, "hits", stats.hits);
	set_count(json, "misses", stats.misses);
	set_count(json, "hit_bytes", stats.hit_bytes);
	set_count(json, "miss_bytes", stats.miss_bytes);
	set_count(json, "not_admitted_bytes", stats.not_admitted_bytes);
	set_count(json, "prefetched_bytes", stats.prefetched_bytes);
	set_count(json, "kept_written_bytes", stats.kept_written_bytes);
	set_count(json, "files", stats.files);
	set_count(json, "memory_bytes", stats.memory_bytes);
	set_count(json, "memory_limit", stats.memory_limit);
	set_count(json, "index_bytes", stats.index_bytes);
	set_count(json, "disk_bytes", stats.disk_bytes);
	set_count(json, "disk_limit", stats.disk_limit);
	set_member(json, "disks", disks);
	return json;
}

static json_t *
describe_metadata(const struct meta_stats *stats)
{
	json_t *json = must(json_object());

	set_count(json, "hits", stats->hits);
	set_count(json, "misses", stats->misses);
	set_count(json, "files", stats->files);
	set_count(json, "bytes", stats->bytes);
	set_count(json, "limit", stats->limit);
	return json;
}

/* Returns the path of the file that a fence covers, using a made-up trace event for the lookup. */
static json_t *
describe_fenced_path(const struct status_source *source, const struct status_export *parts,
		     const struct fence_report *report)
{
	struct path_lookup lookup = { .meta = source->meta, .searches_left = 1 };
	struct trace_event event = { .export = parts->monitor->export,
				     .handle = report->abandoned.object.handle };
	struct meta_export *cache = meta_find_export(source->meta, event.export);
	nfs_fh3 handle = handle_view(&event.handle);
	char path[PATH_LOOKUP_TEXT_SIZE];
	struct file_name name;
	struct file_view view = { 0 };
	struct path_location location;

	event.key = handle_hash(&handle);
	if (report->name[0] != '\0') {
		event.name.dir = event.key;
		snprintf(event.name.text, sizeof(event.name.text), "%s", report->name);
	} else if (file_names_find(parts->file_names, &handle, &name)) {
		event.name.dir = name.dir;
		snprintf(event.name.text, sizeof(event.name.text), "%s", name.text);
	} else if (cache != NULL) {
		metacache_view(cache, &handle, NULL, meta_now(), &view);
		event.fileid = view.known ? view.attributes.fileid : 0;
	}
	path_lookup_find(&lookup, &event, true, &location);
	path_lookup_format(&lookup, &location, path, sizeof(path));
	return json_string(path);
}

static json_t *
describe_held_call(const struct status_source *source, const struct status_export *parts,
		   const struct fence_report *report, int64_t now)
{
	static const struct {
		const char *name, *text;
	} waits[] = {
		[FENCE_WAITS_FOR_REPLY] = { "reply", "its reply" },
		[FENCE_WAITS_FOR_NODE] = { "node", "that node to answer again" },
		[FENCE_WAITS_FOR_PACKETS] = { "packets", "that node to answer again, or for the "
							 "packets to expire" },
	};
	const struct endpoints *connection = &report->abandoned.connection;
	const struct link *link = linkset_find(&parts->monitor->export->links, connection);
	const char *abandoned = procs[report->abandoned.proc].name;
	char server[ADDRESS_TEXT_SIZE], limit[32] = "";
	json_t *json = must(json_object());

	if (report->ends_at != CONFIG_FOREVER)
		snprintf(limit, sizeof(limit), ", %.0f s more at most",
			 clock_seconds(MAX(report->ends_at - now, 0)));
	set_string(json, "call", procs[report->held_proc].name);
	set_member(json, "path",
		   source->with_paths ? describe_fenced_path(source, parts, report) : json_null());
	set_member(json, "held_s", json_integer((now - report->held_since) / SECOND));
	set_string(json, "server", address_format(&connection->server, server));
	set_member(json, "node", link != NULL ? json_integer(link->node) : json_null());
	set_string(json, "abandoned", abandoned);
	set_string(json, "waits_for", waits[report->waits_for].name);
	set_member(json, "reason",
		   json_sprintf("%s may still carry out an earlier %s; waiting for %s%s", server,
				abandoned, waits[report->waits_for].text, limit));
	return json;
}

/* Returns true if reports[index] is the first call that has been held for long by its server. */
static bool
needs_warning(const struct fence_report *reports, size_t index, int64_t now)
{
	for (size_t i = 0; i <= index; i++)
		if (now - reports[i].held_since >= WARN_AFTER &&
		    address_equal(&reports[i].abandoned.connection.server,
				  &reports[index].abandoned.connection.server))
			return i == index;
	return false;
}

/* Adds an export's uncommitted data, and the calls that its fences hold, to `json`. */
static void
add_writes(const struct status_source *source, const struct status_export *parts, json_t *json,
	   json_t *warnings, int64_t now)
{
	const struct export *export = parts->monitor->export;
	struct unstable_stats stats = unstable_stats(parts->unstable);
	struct fence_report reports[MAX_HELD_SHOWN];
	size_t fences, count = fences_report(export->fences, reports, MAX_HELD_SHOWN, &fences, now);
	json_t *held = must(json_array());
	char server[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < count; i++) {
		json_array_append_new(held, describe_held_call(source, parts, &reports[i], now));
		address_format(&reports[i].abandoned.connection.server, server);
		if (needs_warning(reports, i, now))
			ADD_WARNING(
				warnings,
				"%s: calls wait for %s, which may still carry out earlier ones; "
				"if it is powered off, or will restart before it serves again, "
				"run nfsplus declare-dead %s",
				ESCAPED(export->config->name), server, server);
	}
	set_count(json, "uncommitted_bytes", stats.retained_bytes);
	set_count(json, "rewritten_bytes", stats.rewritten_bytes);
	set_count(json, "verifier_changes", stats.verifier_changes);
	set_count(json, "fences", fences);
	set_member(json, "held", held);
}

static void
add_coherence(struct coherence *coherence, json_t *json, json_t *warnings, int64_t now)
{
	struct incoherence finding = coherence_get_incoherence(coherence);
	json_t *disagreement = json_null();

	if (finding.kind != DISAGREEMENT_NONE) {
		char *text = coherence_format_warning(coherence, &finding);

		ADD_WARNING(warnings, "%s", text);
		free(text);
		disagreement = json_pack(
			"{s:[o, o], s:s, s:I}", "servers", address_string(&finding.servers[0]),
			address_string(&finding.servers[1]), "about",
			finding.kind == DISAGREEMENT_NAME ? "name" : "attributes", "since_s",
			(json_int_t)((now - finding.found_at) / SECOND));
	}
	set_member(json, "incoherent", json_boolean(finding.kind != DISAGREEMENT_NONE));
	set_member(json, "disagreement", disagreement);
	set_count(json, "doubted_replies", coherence->suspect_replies);
}

static json_t *
describe_export(const struct monitor *monitor, enum health_level *worst, int64_t now)
{
	const struct config_export *config = monitor->export->config;
	json_t *json = must(json_object()), *links = must(json_array());
	const struct hostname *host;
	enum health_level health;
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
			json_array_append_new(
				links, describe_unresolved_host(host, monitor->started_at, now));
	if (up == 0)
		health = HEALTH_LEVEL_DOWN;
	else if (monitor->export->bare_refused || monitor->export->handle_unsaved)
		health = HEALTH_LEVEL_DEGRADED;
	else
		health = up + drained < json_array_size(links) ? HEALTH_LEVEL_DEGRADED
							       : HEALTH_LEVEL_OK;
	*worst = MAX(*worst, health);

	set_string(json, "name", config->name);
	set_string(json, "path", config->path);
	set_member(json, "prefix", json_boolean(export_is_prefix(monitor->export)));
	if (export_is_prefix(monitor->export))
		set_count(json, "exports_in_use",
			  mounted_paths_exports_in_use(monitor->export->mounts));
	set_string(json, "health", health_names[health]);
	set_string(json, "routing", config_routing_name(config->routing));
	set_member(json, "read_only", json_boolean(config->read_only));
	set_member(json, "tls", json_boolean(config->tls));
	set_member(json, "links", links);
	return json;
}

/* A drain never takes the last link, but the other links may have left the conf file since. */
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

static void
add_handle_warning(const struct export *export, json_t *warnings)
{
	if (export->bare_refused)
		ADD_WARNING(
			warnings,
			"%s: some files cannot be served, as their handles leave no room to name "
			"the export; see the log",
			ESCAPED(export->config->name));
	else if (export->handle_unsaved)
		ADD_WARNING(warnings,
			    "%s: some files wait until the form of their handles is saved; make "
			    "state_dir writable",
			    ESCAPED(export->config->name));
}

/* Exports share their links, so a link is named only for its first user. */
static void
add_conn_limit_warnings(const struct monitor *monitor, json_t *warnings)
{
	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct link_user *user = &monitor->mlinks[i]->user;
		unsigned limit = user->monitor->shared.max_conns;
		char server[ADDRESS_TEXT_SIZE];

		if (limit != CONNS_UNLIMITED && LIST_FIRST(&user->monitor->users) == user)
			ADD_WARNING(
				warnings,
				"%s keeps closing connections, so this host now tries to keep to "
				"%u on that link; raise the NAS's limit on connections",
				address_format(&user->settings.endpoints.server, server),
				limit + 1);
	}
}

static json_t *
list_warnings(const struct status_source *source, const struct meta_stats *stats, int64_t now)
{
	const struct config *config = source->active->config;
	json_t *warnings = must(json_array());

	for (size_t i = 0; i < config->warning_count; i++)
		json_array_append_new(warnings, utf8_string(config->warnings[i]));
	for (size_t i = 0; i < config->export_count; i++)
		if (!config->exports[i].retired)
			add_handle_warning(&source->active->exports[i], warnings);
	for (size_t i = 0; i < config->export_count; i++)
		if (is_all_drained(source->exports[i].monitor))
			ADD_WARNING(warnings,
				    "%s: all its servers are drained; run nfsplus resume for one "
				    "of them",
				    ESCAPED(config->exports[i].name));
	for (size_t i = 0; i < config->export_count; i++)
		add_conn_limit_warnings(source->exports[i].monitor, warnings);
	if (fd_shortage_is_recent())
		ADD_WARNING(warnings, FD_SHORTAGE_MESSAGE);
	if (stats->recently_full)
		ADD_WARNING(warnings, "the files in use do not fit in the metadata cache; raise "
				      "metadata_memory in [cache]");
	if (blocks_stats(source->blocks).index_full)
		ADD_WARNING(warnings, "the index of the cache disks fills its memory, so they "
				      "take no more files; raise block_memory in [cache]");
	add_rule_warnings(source, warnings);
	tasks_add_warnings(source->tasks, warnings, source->with_paths);
	locks_add_warnings(source->locks, warnings, now);
	return warnings;
}

static json_t *
cpu_seconds(void)
{
	struct timespec used;

	if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) != 0)
		return json_null();
	return json_real(clock_seconds(used.tv_sec * SECOND + used.tv_nsec));
}

static json_t *
resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	const char *second = NULL;
	char line[128];

	if (file == NULL)
		return json_null();
	if (fgets(line, sizeof(line), file) != NULL)
		second = strchr(line, ' ');
	fclose(file);
	return second != NULL ? json_integer(strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE))
			      : json_null();
}

static json_t *
open_files(void)
{
	DIR *dir = opendir("/proc/self/fd");
	const struct dirent *entry;
	json_int_t count = -1; /* do not count the descriptor of `dir` */

	if (dir == NULL)
		return json_null();
	while ((entry = readdir(dir)) != NULL)
		count += entry->d_name[0] != '.';
	closedir(dir);
	return json_integer(count);
}

static json_t *
max_open_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
		return json_null();
	return json_integer((json_int_t)limit.rlim_cur);
}

/* Values that come from /proc are null if that is unavailable. */
static json_t *
describe_process(void)
{
	return must(json_pack("{s:o, s:o, s:o, s:o}", "cpu_s", cpu_seconds(), "rss_bytes",
			      resident_bytes(), "open_files", open_files(), "max_open_files",
			      max_open_files()));
}

json_t *
status_report(const struct status_source *source, int64_t now)
{
	const struct config *config = source->active->config;
	struct meta_stats stats = meta_stats(source->meta);
	json_t *json = must(json_object()), *exports = must(json_array());
	json_t *warnings = list_warnings(source, &stats, now);
	json_t *export_warnings = must(json_array()); /* these are shown last */
	enum health_level worst = HEALTH_LEVEL_OK;

	for (size_t i = 0; i < config->export_count; i++) {
		json_t *export;

		if (config->exports[i].retired)
			continue;
		export = describe_export(source->exports[i].monitor, &worst, now);
		set_member(export, "staleness", list_staleness(source, i));
		call_stats_report_export(source->stats, i, export);
		add_writes(source, &source->exports[i], export, export_warnings, now);
		add_coherence(source->exports[i].coherence, export, export_warnings, now);
		json_array_append_new(exports, export);
	}
	set_count(json, "format", FORMAT);
	set_string(json, "health", health_names[worst]);
	set_string(json, "version", PACKAGE_VERSION);
	set_string(json, "conf_digest", config->digest);
	set_count(json, "uptime_s", (uint64_t)((now - source->started_at) / SECOND));
	set_string(json, "locks", config->locks == LOCKS_NAS ? "nas" : "local");
	set_string(json, "lock_trouble", locks_errmsg(source->locks));
	set_member(json, "nas_locks", locks_report(source->locks));
	set_member(json, "warnings", warnings);
	set_member(json, "buffers",
		   json_pack("{s:I, s:I}", "used", (json_int_t)source->budget->used, "limit",
			     (json_int_t)source->budget->limit));
	set_member(json, "limits", limits_report(source->limits));
	set_member(json, "exports", exports);
	set_member(json, "cache",
		   json_pack("{s:o, s:o}", "metadata", describe_metadata(&stats), "blocks",
			     describe_blocks(source)));
	set_member(json, "kernel_cache", kernel_caches_report(source->kernel_caches));
	if (source->cluster != NULL)
		set_member(json, "cluster", cluster_report(source->cluster, warnings));
	invalidation_report(source->cluster, json);
	shared_meta_report(source->cluster, json);
	json_array_extend(warnings, export_warnings);
	json_decref(export_warnings);
	set_member(json, "process", describe_process());
	call_stats_report(source->stats, json);
	return json;
}
