#include "proxy/config/validate.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proxy/config/host_list.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/spelling.h"

static void
add_warning(struct config *config, struct config_errors *errors, const char *message)
{
	char **warnings = reallocarray(config->warnings, config->warning_count + 1, sizeof(char *));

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
check_tls(const struct parsed_section *section, const char *cert, const char *key,
	  struct config_errors *errors)
{
	const struct config_setting *settings = section->kind->settings;

	if (key != NULL && cert == NULL)
		config_errors_add(errors, settings_key_line(section, "tls_key"),
				  "tls_key: it needs its certificate; set \"tls_cert\"");
	for (size_t i = 0; settings_key_line(section, "tls") == 0 && settings[i].key != NULL; i++)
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
	for (const struct config_rule *rule = config->rules;
	     rule != NULL && rule < config->rules + config->rule_count; rule++)
		if (rule->cache && rule->path != NULL &&
		    config_find_export(config, rule->path) == export)
			return true;
	return export->cache;
}

/* The name becomes part of Redis keys, in which braces and colons have a special meaning. */
static void
check_cluster_name(const struct config *config, const struct config_export *export, unsigned line,
		   struct config_errors *errors)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
	const char *name = export->cluster_name;

	if (name[strspn(name, allowed)] != '\0')
		config_errors_add(
			errors, line,
			"cluster_name: \"%s\" may have only letters, digits, \".\", \"-\" and "
			"\"_\"",
			ESCAPED(name));
	if (config->cluster == NULL)
		config_errors_add(errors, line,
				  "cluster_name: it needs Redis; add [cluster], with \"servers\" "
				  "and \"key_file\"");
	if (!export_has_cache(config, export))
		config_errors_add(errors, line,
				  "cluster_name: it needs a cache; remove it, or \"cache = no\"");
	for (const struct config_export *other = config->exports; other < export; other++)
		if (other->name != NULL && other->cluster_name != NULL &&
		    strcmp(other->cluster_name, name) == 0)
			config_errors_add(
				errors, line,
				"cluster_name: \"%s\" is that of [export %s] too; give each "
				"export its own",
				ESCAPED(name), ESCAPED(other->name));
}

void
validate_export(const struct parsed_section *section, struct config *config,
		struct config_errors *errors)
{
	const struct config_export *export = &config->exports[section->index];
	unsigned line = settings_key_line(section, "local");
	const char *unused_key = check_tls(section, export->tls_cert, export->tls_key, errors);
	char text[ADDRESS_TEXT_SIZE];
	size_t total = 0;

	/* A user who sets a certificate but forgets "tls" must not silently get plain text. */
	if (unused_key != NULL)
		config_errors_add(
			errors, settings_key_line(section, unused_key),
			"%s: it does not turn TLS on; add \"tls = yes\", or \"tls = no\" for "
			"plain text",
			unused_key);
	if (export->cluster_name != NULL)
		check_cluster_name(config, export, settings_key_line(section, "cluster_name"),
				   errors);
	for (size_t i = 0; i < export->server_count; i++) {
		const struct config_server *server = &export->servers[i];
		size_t links = count_links(export, server);

		if (is_own_address(config, export, address_format(&server->address, text)))
			config_errors_add(errors, settings_key_line(section, "port"),
					  "port: %u on %s is the proxy itself; give the NAS's port",
					  export->port, text);
		if (links == 0) {
			config_errors_add(
				errors, line,
				"local: no %s address to reach the server %s from; add one, "
				"or remove that server",
				server->address.any.sa_family == AF_INET ? "IPv4" : "IPv6", text);
			return;
		}
		total += links;
	}
	if (total > CONFIG_MAX_LINKS)
		config_errors_add(
			errors, line,
			"local: %zu addresses and %zu servers make %zu links, past the limit "
			"of %d links an export",
			export->local_count, export->server_count, total, CONFIG_MAX_LINKS);
}

static void
report_path_outside_exports(const struct config *config, const char *path, unsigned line,
			    struct config_errors *errors)
{
	struct spelling spelling = { .typed = path };

	for (size_t i = 0; i < config->export_count; i++) {
		if (config->exports[i].name == NULL)
			/* The path may be in this export, whose invalid name has been reported. */
			return;
		spelling_add_candidate(&spelling, config->exports[i].name);
	}
	if (config->export_count == 0)
		config_errors_add(errors, line, "path: \"%s\" is in no export; add [export /NAME]",
				  ESCAPED(path));
	else
		config_errors_add(
			errors, line,
			"path: \"%s\" is in no export; begin it with an export's name, not a "
			"mount point; %s",
			ESCAPED(path), spelling_hint(&spelling));
}

static void
warn_unused_rule_key(struct config *config, const struct config_rule *rule, const char *key,
		     struct config_errors *errors)
{
	char message[ESCAPED_SIZE + 256];

	snprintf(message, sizeof(message),
		 "%s in [rule %s] has no effect with \"cache = no\"; remove it, or set "
		 "\"cache = yes\" in the rule",
		 key, ESCAPED(rule->name));
	add_warning(config, errors, message);
}

static void
check_rule_caching(const struct parsed_section *section, struct config *config,
		   struct config_errors *errors)
{
	const struct config_rule *rule = &config->rules[section->index];

	if (rule->tier == TIER_DISK && config->dirs.paths == NULL)
		config_errors_add(
			errors, settings_key_line(section, "tier"),
			"tier: \"disk\" needs a cache disk; set \"dirs\" in [cache], or remove "
			"\"tier\"");
	if (rule->cache || rule->name == NULL)
		return;
	if (rule->prefetch && settings_key_line(section, "prefetch") != 0)
		warn_unused_rule_key(config, rule, "prefetch", errors);
	if (rule->quota != CONFIG_UNLIMITED)
		warn_unused_rule_key(config, rule, "quota", errors);
	if (rule->tier != TIER_ANY)
		warn_unused_rule_key(config, rule, "tier", errors);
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
check_owners(const struct config_rule *rule, const struct config_export *export, unsigned line,
	     struct config_errors *errors)
{
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < rule->server_count; i++) {
		const struct config_server *owner = &rule->servers[i];

		if (!may_be_export_server(export, owner)) {
			config_errors_add(
				errors, line,
				"servers: %s is not a server of [export %s]; name it as that "
				"does, or add it there",
				host_list_format_server(owner, text), ESCAPED(export->name));
			return;
		}
	}
}

void
validate_rule(const struct parsed_section *section, struct config *config,
	      struct config_errors *errors)
{
	struct config_rule *rule = &config->rules[section->index];
	const struct config_export *export = config_find_export(config, rule->path);
	unsigned line = settings_key_line(section, "path");

	if (export == NULL) {
		report_path_outside_exports(config, rule->path, line, errors);
		return;
	}
	for (const struct config_rule *other = config->rules; other < rule; other++) {
		if (other->name != NULL && other->path != NULL &&
		    strcmp(other->path, rule->path) == 0) {
			config_errors_add(errors, line,
					  "path: \"%s\" is that of [rule %s] too; merge the two",
					  ESCAPED(rule->path), ESCAPED(other->name));
			return;
		}
	}
	rule->export = (size_t)(export - config->exports);
	check_owners(rule, export, settings_key_line(section, "servers"), errors);
	if (settings_key_line(section, "cache") == 0)
		rule->cache = export->cache;
	if (settings_key_line(section, "ttl") == 0)
		rule->ttl = export->ttl;
	if (settings_key_line(section, "dir_ttl") == 0)
		rule->dir_ttl = export->dir_ttl;
	if (settings_key_line(section, "prefetch") == 0)
		rule->prefetch = export->prefetch;
	check_rule_caching(section, config, errors);
}

/*
 * Warns if a ttl covers the whole of a writable export. A rule for the export's root overrides the
 * export's own settings.
 */
static void
warn_ttl_on_whole_export(struct config *config, size_t index, struct config_errors *errors)
{
	const struct config_export *export = &config->exports[index];
	const struct config_rule *rule = config_find_rule(config, index, export->name);
	bool has_ttl =
		rule != NULL ? rule->cache && rule->ttl > 0 : export->cache && export->ttl > 0;
	char message[ESCAPED_SIZE + 256];

	if (!has_ttl || export->read_only)
		return;
	snprintf(message, sizeof(message),
		 "all of the writable export %s has a ttl, so code and checkpoints that other "
		 "hosts overwrite will look old here; set ttl in a [rule] for the datasets alone",
		 ESCAPED(export->name));
	add_warning(config, errors, message);
}

/* prefetch in an uncached export still has an effect if a cached rule inherits it. */
static void
warn_unused_prefetch(struct config *config, size_t index, struct config_errors *errors)
{
	const struct config_export *export = &config->exports[index];
	char message[ESCAPED_SIZE + 256];

	if (export->cache || !export->prefetch)
		return;
	for (size_t i = 0; i < config->rule_count; i++) {
		const struct config_rule *rule = &config->rules[i];

		if (rule->export == index && rule->cache && rule->prefetch)
			return;
	}
	snprintf(message, sizeof(message),
		 "prefetch in [export %s] has no effect with \"cache = no\"; remove one of the two",
		 ESCAPED(export->name));
	add_warning(config, errors, message);
}

void
validate_config(struct config *config, struct config_errors *errors)
{
	for (size_t i = 0; i < config->export_count; i++) {
		warn_ttl_on_whole_export(config, i, errors);
		warn_unused_prefetch(config, i, errors);
	}
}

void
validate_limit(const struct parsed_section *section, struct config *config,
	       struct config_errors *errors)
{
	const struct config_limit *limit = &config->limits[section->index];

	if (limit->uids.count > 0 && limit->gids.count > 0)
		config_errors_add(
			errors, settings_key_line(section, "gid"),
			"\"uid\" and \"gid\" do not go together; give each a [limit] of its own");
	/* After an error, an earlier [limit] may lack its uid or gid only because of that error. */
	if (!config_limit_is_for_all(limit) || errors->count > 0)
		return;
	for (const struct config_limit *other = config->limits; other < limit; other++) {
		if (config_limit_is_for_all(other)) {
			config_errors_add(
				errors, section->line,
				"[limit %s] is for everyone together, as [limit %s] is; merge "
				"the two, or add \"uid\" or \"gid\"",
				ESCAPED(limit->name), ESCAPED(other->name));
			return;
		}
	}
}

void
validate_cache(const struct parsed_section *section, struct config *config,
	       struct config_errors *errors)
{
	(void)section;
	if (config->disk_size != CONFIG_UNLIMITED && config->dirs.count == 0)
		add_warning(
			config, errors,
			"disk_size has no effect without a cache disk; set \"dirs\" in [cache], or "
			"remove \"disk_size\"");
}

void
validate_cluster(const struct parsed_section *section, struct config *config,
		 struct config_errors *errors)
{
	struct config_cluster *cluster = config->cluster;
	bool used = false;

#ifndef HAVE_HIREDIS
	config_errors_add(
		errors, section->line,
		"[cluster] needs hiredis, and this build has none; install libhiredis-dev, "
		"and build again");
#endif
	if (check_tls(section, cluster->tls_cert, cluster->tls_key, errors) != NULL)
		cluster->tls = true;
	if (cluster->user != NULL && cluster->password_file == NULL)
		config_errors_add(errors, settings_key_line(section, "user"),
				  "user: it needs its password; set \"password_file\"");
	for (size_t i = 0; i < config->export_count; i++)
		used = used || config->exports[i].cluster_name != NULL;
	if (!used)
		add_warning(config, errors,
			    "[cluster] has no effect until an export has a \"cluster_name\"");
}
