#include "proxy/config/validate.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proxy/config/host_list.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/spelling.h"

#define MESSAGE_SIZE 1024

/* Returns the line on which the section sets `key`, or 0 if it does not. */
static unsigned
key_line(const struct parsed_section *section, const char *key)
{
	const struct config_setting *setting = settings_find(section->kind, key);

	assert(setting != NULL);
	return section->key_lines[setting - section->kind->settings];
}

/* Reports an error of the form "KEY: MESSAGE", at the line of that key. */
static void __attribute__((format(printf, 3, 4)))
key_error(const struct parsed_section *section, const char *key, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	config_errors_add(section->errors, key_line(section, key), "%s: %s", key, message);
}

static void __attribute__((format(printf, 3, 4)))
add_warning(struct config *config, struct config_errors *errors, const char *format, ...)
{
	char **warnings = reallocarray(config->warnings, config->warning_count + 1, sizeof(char *));
	char message[MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (warnings != NULL)
		config->warnings = warnings;
	if (warnings == NULL || asprintf(&warnings[config->warning_count], "%s: %s",
					 ESCAPED(config->file), message) < 0)
		config_errors_no_memory(errors);
	else
		config->warning_count++;
}

/* Host names are not resolved yet, so each counts as one link, which is the minimum. */
static size_t
count_links(const struct config_export *export, const struct config_server *server)
{
	size_t links = 0;

	if (export->local_count == 0 || server->host != NULL)
		return 1;
	for (size_t i = 0; i < export->local_count; i++)
		links += export->locals[i].any.sa_family == server->address.any.sa_family;
	return links;
}

static bool
is_own_address(const struct config *config, const struct config_export *export, const char *server)
{
	return export->port != CONFIG_AUTO && export->port == config->port &&
	       (strcmp(server, "127.0.0.1") == 0 || strcmp(server, "::1") == 0);
}

/*
 * Checks that tls_key comes with tls_cert. If the section sets a tls_* key but not "tls" itself,
 * returns that key, and otherwise NULL.
 */
static const char *
check_tls(const struct parsed_section *section, const char *cert, const char *key)
{
	const struct config_setting *settings = section->kind->settings;

	if (key != NULL && cert == NULL)
		key_error(section, "tls_key", "it needs its certificate; set \"tls_cert\"");
	for (size_t i = 0; key_line(section, "tls") == 0 && settings[i].key != NULL; i++)
		if (section->key_lines[i] != 0 &&
		    strncmp(settings[i].key, "tls_", strlen("tls_")) == 0)
			return settings[i].key;
	return NULL;
}

/*
 * Returns whether the export or any of its rules has a cache. Rules are matched by path, because
 * validate_rule() may not have set rule->export yet.
 */
static bool
export_has_cache(const struct config *config, const struct config_export *export)
{
	for (size_t i = 0; i < config->rule_count; i++)
		if (config->rules[i].cache && config->rules[i].path != NULL &&
		    config_find_export(config, config->rules[i].path) == export)
			return true;
	return export->cache;
}

/* The name becomes part of Redis keys, in which braces and colons have a special meaning. */
static void
check_cluster_name(const struct parsed_section *section, const struct config_export *export)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
	const struct config *config = section->config;
	const char *name = export->cluster_name;

	if (name[strspn(name, allowed)] != '\0')
		key_error(section, "cluster_name",
			  "\"%s\" may have only letters, digits, \".\", \"-\" and \"_\"",
			  ESCAPED(name));
	if (config->cluster == NULL)
		key_error(
			section, "cluster_name",
			"it needs [cluster], with \"key_file\", and \"memcached\" or \"servers\"");
	if (!export_has_cache(config, export))
		key_error(section, "cluster_name",
			  "it needs a cache; remove it, or \"cache = no\"");
	for (const struct config_export *other = config->exports; other < export; other++)
		if (other->name != NULL && other->cluster_name != NULL &&
		    strcmp(other->cluster_name, name) == 0)
			key_error(section, "cluster_name",
				  "\"%s\" is that of [export %s] too; give each export its own",
				  ESCAPED(name), ESCAPED(other->name));
}

void
validate_export(const struct parsed_section *section)
{
	struct config *config = section->config;
	const struct config_export *export = &config->exports[section->index];
	const char *unused_key = check_tls(section, export->tls_cert, export->tls_key);
	char text[ADDRESS_TEXT_SIZE];
	size_t total = 0;

	/* A user who sets a certificate but forgets "tls" must not silently get plain text. */
	if (unused_key != NULL)
		key_error(section, unused_key,
			  "it does not turn TLS on; add \"tls = yes\", or \"tls = no\" for plain "
			  "text");
	if (export->cluster_name != NULL)
		check_cluster_name(section, export);
	for (size_t i = 0; i < export->server_count; i++) {
		const struct config_server *server = &export->servers[i];
		size_t links = count_links(export, server);

		if (is_own_address(config, export, address_format(&server->address, text)))
			key_error(section, "port",
				  "%u on %s is the proxy itself; give the NAS's port", export->port,
				  text);
		if (links == 0) {
			key_error(section, "local",
				  "no %s address to reach the server %s from; add one, or remove "
				  "that server",
				  server->address.any.sa_family == AF_INET ? "IPv4" : "IPv6", text);
			return;
		}
		total += links;
	}
	if (total > CONFIG_MAX_LINKS)
		key_error(section, "local",
			  "%zu addresses and %zu servers make %zu links, past the limit of %d "
			  "links an export",
			  export->local_count, export->server_count, total, CONFIG_MAX_LINKS);
}

static void
report_path_outside_exports(const struct parsed_section *section, const char *path)
{
	const struct config *config = section->config;
	struct spelling spelling = { .typed = path };

	for (size_t i = 0; i < config->export_count; i++) {
		if (config->exports[i].name == NULL)
			/* The path may be in this export, whose invalid name has been reported. */
			return;
		spelling_add_candidate(&spelling, config->exports[i].name);
	}
	if (config->export_count == 0)
		key_error(section, "path", "\"%s\" is in no export; add [export /NAME]",
			  ESCAPED(path));
	else
		key_error(section, "path",
			  "\"%s\" is in no export; begin it with an export's name, not a mount "
			  "point; %s",
			  ESCAPED(path), spelling_hint(&spelling));
}

static void
warn_unused_rule_key(const struct parsed_section *section, const char *key)
{
	add_warning(section->config, section->errors,
		    "%s in [rule %s] has no effect with \"cache = no\"; remove it, or set "
		    "\"cache = yes\" in the rule",
		    key, ESCAPED(section->config->rules[section->index].name));
}

static void
check_rule_caching(const struct parsed_section *section, const struct config_rule *rule)
{
	if (rule->tier == TIER_DISK && section->config->dirs.paths == NULL)
		key_error(
			section, "tier",
			"\"disk\" needs a cache disk; set \"dirs\" in [cache], or remove \"tier\"");
	if (rule->cache || rule->name == NULL)
		return;
	if (rule->prefetch && key_line(section, "prefetch") != 0)
		warn_unused_rule_key(section, "prefetch");
	if (rule->quota != CONFIG_UNLIMITED)
		warn_unused_rule_key(section, "quota");
	if (rule->tier != TIER_ANY)
		warn_unused_rule_key(section, "tier");
}

/*
 * Returns whether `owner` can be a server of the export. If the export lists a host name, any
 * address is accepted, since the name may resolve to it.
 */
static bool
may_be_export_server(const struct config_export *export, const struct config_server *owner)
{
	for (size_t i = 0; i < export->server_count; i++) {
		const struct config_server *server = &export->servers[i];

		if (server->host != NULL
			    ? owner->host == NULL || strcasecmp(owner->host, server->host) == 0
			    : owner->host == NULL &&
				      address_equal(&owner->address, &server->address))
			return true;
	}
	return export->server_count == 0; /* a missing list has been reported */
}

static void
check_owners(const struct parsed_section *section, const struct config_rule *rule)
{
	const struct config_export *export = &section->config->exports[rule->export];
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < rule->server_count; i++) {
		const struct config_server *owner = &rule->servers[i];

		if (!may_be_export_server(export, owner)) {
			key_error(section, "servers",
				  "%s is not a server of [export %s]; name it as that does, or add "
				  "it there",
				  host_list_format_server(owner, text), ESCAPED(export->name));
			return;
		}
	}
}

void
validate_rule(const struct parsed_section *section)
{
	struct config *config = section->config;
	struct config_rule *rule = &config->rules[section->index];
	const struct config_export *export = config_find_export(config, rule->path);

	if (export == NULL) {
		report_path_outside_exports(section, rule->path);
		return;
	}
	for (const struct config_rule *other = config->rules; other < rule; other++) {
		if (other->name != NULL && other->path != NULL &&
		    strcmp(other->path, rule->path) == 0) {
			key_error(section, "path", "\"%s\" is that of [rule %s] too; merge the two",
				  ESCAPED(rule->path), ESCAPED(other->name));
			return;
		}
	}
	rule->export = (size_t)(export - config->exports);
	check_owners(section, rule);
	if (key_line(section, "cache") == 0)
		rule->cache = export->cache;
	if (key_line(section, "ttl") == 0)
		rule->ttl = export->ttl;
	if (key_line(section, "dir_ttl") == 0)
		rule->dir_ttl = export->dir_ttl;
	if (key_line(section, "prefetch") == 0)
		rule->prefetch = export->prefetch;
	check_rule_caching(section, rule);
}

/*
 * Warns if a ttl covers the whole of a writable export. A rule for the export's root overrides the
 * export's own settings.
 */
static void
warn_ttl_on_whole_export(struct config *config, size_t index, struct config_errors *errors)
{
	const struct config_export *export = &config->exports[index];
	struct config_caching caching = config_caching_at(config, index, export->name);

	if (caching.cache && caching.ttl != 0 && !export->read_only)
		add_warning(config, errors,
			    "all of the writable export %s has a ttl, so code and checkpoints that "
			    "other hosts overwrite will look old here; set ttl in a [rule] for the "
			    "datasets alone",
			    ESCAPED(export->name));
}

/* prefetch in an uncached export still has an effect if a cached rule inherits it. */
static void
warn_unused_prefetch(struct config *config, size_t index, struct config_errors *errors)
{
	const struct config_export *export = &config->exports[index];

	if (export->cache || !export->prefetch)
		return;
	for (size_t i = 0; i < config->rule_count; i++) {
		const struct config_rule *rule = &config->rules[i];

		if (rule->export == index && rule->cache && rule->prefetch)
			return;
	}
	add_warning(
		config, errors,
		"prefetch in [export %s] has no effect with \"cache = no\"; remove one of the two",
		ESCAPED(export->name));
}

void
validate_config(struct config *config, struct config_errors *errors)
{
	for (size_t i = 0; i < errors->warning_count; i++)
		add_warning(config, errors, "%s", errors->warnings[i]);
	for (size_t i = 0; i < config->rule_count; i++)
		if (strchr(config->rules[i].path, '*') != NULL)
			add_warning(
				config, errors,
				"[rule %s] matches nothing, unless a directory is literally named "
				"%s, as \"*\" is no wildcard; name the directory above, or give "
				"each its own rule",
				ESCAPED(config->rules[i].name), ESCAPED(config->rules[i].path));
	for (size_t i = 0; i < config->export_count; i++) {
		warn_ttl_on_whole_export(config, i, errors);
		warn_unused_prefetch(config, i, errors);
	}
}

void
validate_limit(const struct parsed_section *section)
{
	struct config *config = section->config;
	const struct config_limit *limit = &config->limits[section->index];

	if (limit->uids.count > 0 && limit->gids.count > 0)
		config_errors_add(
			section->errors, key_line(section, "gid"),
			"\"uid\" and \"gid\" do not go together; give each a [limit] of its own");
	/* After an error, an earlier [limit] may lack its uid or gid only because of that error. */
	if (!config_limit_is_for_all(limit) || section->errors->count > 0)
		return;
	for (const struct config_limit *other = config->limits; other < limit; other++) {
		if (config_limit_is_for_all(other)) {
			config_errors_add(section->errors, section->line,
					  "[limit %s] is for everyone together, as [limit %s] is; "
					  "merge the two, or add \"uid\" or \"gid\"",
					  ESCAPED(limit->name), ESCAPED(other->name));
			return;
		}
	}
}

void
validate_cache(const struct parsed_section *section)
{
	struct config *config = section->config;

	if (config->disk_size != CONFIG_UNLIMITED && config->dirs.count == 0)
		add_warning(config, section->errors,
			    "disk_size has no effect without a cache disk; set \"dirs\" in "
			    "[cache], or remove \"disk_size\"");
}

/* These keys are refused and not ignored, or a user would think that they protect memcached. */
static void
check_no_redis_keys(const struct parsed_section *section)
{
	const struct config_cluster *cluster = section->config->cluster;
	const struct {
		const char *key;
		bool is_set;
	} keys[] = {
		{ "password_file", cluster->password_file != NULL },
		{ "tls", cluster->tls },
		{ "tls_ca", cluster->tls_ca != NULL },
		{ "tls_name", cluster->tls_name != NULL },
		{ "tls_cert", cluster->tls_cert != NULL },
	};

	for (size_t i = 0; i < sizeof(keys) / sizeof(keys[0]); i++)
		if (keys[i].is_set)
			key_error(section, keys[i].key,
				  "it applies only to Redis, not to memcached; remove it, or set "
				  "\"servers\"");
}

void
validate_cluster(const struct parsed_section *section)
{
	struct config *config = section->config;
	struct config_cluster *cluster = config->cluster;
	bool used = false;

#ifndef HAVE_HIREDIS
	config_errors_add(section->errors, section->line,
			  "[cluster] needs hiredis, and this build has none; install "
			  "libhiredis-dev, and build again");
#endif
	if (cluster->servers.count == 0 && cluster->memcached.count == 0)
		config_errors_add(
			section->errors, section->line,
			"[cluster] needs \"memcached\", or \"servers\" for Redis, or both");
	else if (cluster->servers.count == 0)
		check_no_redis_keys(section);
	if (check_tls(section, cluster->tls_cert, cluster->tls_key) != NULL)
		cluster->tls = true;
	if (cluster->user != NULL && cluster->password_file == NULL)
		key_error(section, "user", "it needs its password; set \"password_file\"");
	for (size_t i = 0; i < config->export_count; i++)
		used = used || config->exports[i].cluster_name != NULL;
	if (!used)
		add_warning(config, section->errors,
			    "[cluster] has no effect until an export has a \"cluster_name\"");
}
