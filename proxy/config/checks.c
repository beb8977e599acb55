#include "proxy/config/checks.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proxy/config/escape.h"
#include "proxy/config/hosts.h"
#include "proxy/config/spelling.h"

static void
warn(struct config *config, struct report *report, const char *cause)
{
	char **warnings = reallocarray(config->warnings, config->warning_count + 1, sizeof(char *));

	if (warnings != NULL)
		config->warnings = warnings;
	if (warnings == NULL ||
	    asprintf(&warnings[config->warning_count], "%s: %s", ESCAPED(config->file), cause) < 0)
		report_no_memory(report);
	else
		config->warning_count++;
}

/* What a name stands for is not known yet, so it counts as the least it can: one link. */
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
is_the_proxy(const struct config *config, const struct config_export *export, const char *server)
{
	return export->port != CONFIG_AUTO && export->port == config->port &&
	       (strcmp(server, "127.0.0.1") == 0 || strcmp(server, "::1") == 0);
}

/* Returns a key that only TLS has a use for, if the section sets one and leaves out "tls". */
static const char *
check_tls(const struct section *section, const char *cert, const char *key, struct report *report)
{
	const struct setting *settings = section->kind->settings;

	if (key != NULL && cert == NULL)
		report_error(report, settings_line(section, "tls_key"),
			     "tls_key: it needs its certificate; set \"tls_cert\"");
	for (size_t i = 0; settings_line(section, "tls") == 0 && settings[i].key != NULL; i++)
		if (section->lines[i] != 0 && strncmp(settings[i].key, "tls_", strlen("tls_")) == 0)
			return settings[i].key;
	return NULL;
}

/* Its rules may not have been checked yet. */
static bool
has_cache(const struct config *config, const struct config_export *export)
{
	for (const struct config_rule *rule = config->rules;
	     rule != NULL && rule < config->rules + config->rule_count; rule++)
		if (rule->cache && rule->path != NULL &&
		    config_export_at(config, rule->path) == export)
			return true;
	return export->cache;
}

/* The name becomes a part of keys in the engine, where braces and colons have a meaning. */
static void
check_cluster_name(const struct config *config, const struct config_export *export, unsigned line,
		   struct report *report)
{
	static const char safe[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
	const char *name = export->cluster_name;

	if (name[strspn(name, safe)] != '\0')
		report_error(report, line,
			     "cluster_name: \"%s\" may have only letters, digits, \".\", \"-\" and "
			     "\"_\"",
			     ESCAPED(name));
	if (config->cluster == NULL)
		report_error(report, line,
			     "cluster_name: it needs an engine; add [cluster], with \"servers\" "
			     "and \"key_file\"");
	if (!has_cache(config, export))
		report_error(report, line,
			     "cluster_name: it needs a cache; remove it, or \"cache = no\"");
	for (const struct config_export *other = config->exports; other < export; other++)
		if (other->name != NULL && other->cluster_name != NULL &&
		    strcmp(other->cluster_name, name) == 0)
			report_error(report, line,
				     "cluster_name: \"%s\" is that of [export %s] too; give each "
				     "export its own",
				     ESCAPED(name), ESCAPED(other->name));
}

void
check_export(const struct section *section, struct config *config, struct report *report)
{
	const struct config_export *export = &config->exports[section->index];
	unsigned line = settings_line(section, "local");
	const char *idle = check_tls(section, export->tls_cert, export->tls_key, report);
	char text[ADDRESS_TEXT_SIZE];
	size_t total = 0;

	/* Who names a certificate and leaves out "tls" must not get plain text unawares. */
	if (idle != NULL)
		report_error(report, settings_line(section, idle),
			     "%s: it does not turn TLS on; add \"tls = yes\", or \"tls = no\" for "
			     "plain text",
			     idle);
	if (export->cluster_name != NULL)
		check_cluster_name(config, export, settings_line(section, "cluster_name"), report);
	for (size_t i = 0; i < export->server_count; i++) {
		const struct config_server *server = &export->servers[i];
		size_t links = count_links(export, server);

		if (is_the_proxy(config, export, address_format(&server->address, text)))
			report_error(report, settings_line(section, "port"),
				     "port: %u on %s is the proxy itself; give the NAS's port",
				     export->port, text);
		if (links == 0) {
			report_error(report, line,
				     "local: no %s address to reach the server %s from; add one, "
				     "or remove that server",
				     server->address.any.sa_family == AF_INET ? "IPv4" : "IPv6",
				     text);
			return;
		}
		total += links;
	}
	if (total > CONFIG_MAX_LINKS)
		report_error(report, line,
			     "local: %zu addresses and %zu servers make %zu links, past the limit "
			     "of %d links an export",
			     export->local_count, export->server_count, total, CONFIG_MAX_LINKS);
}

static void
refuse_homeless(const struct config *config, const char *path, unsigned line, struct report *report)
{
	struct spelling spelling = { .typed = path };

	for (size_t i = 0; i < config->export_count; i++) {
		if (config->exports[i].name == NULL)
			return; /* it may be the one, and has its own message */
		spelling_offer(&spelling, config->exports[i].name);
	}
	if (config->export_count == 0)
		report_error(report, line, "path: \"%s\" is in no export; add [export /NAME]",
			     ESCAPED(path));
	else
		report_error(report, line,
			     "path: \"%s\" is in no export; begin it with an export's name, not a "
			     "mount point; %s",
			     ESCAPED(path), spelling_advice(&spelling));
}

static void
warn_of_idle_key(struct config *config, const struct config_rule *rule, const char *key,
		 struct report *report)
{
	char cause[ESCAPED_SIZE + 256];

	snprintf(cause, sizeof(cause),
		 "%s in [rule %s] has no effect with \"cache = no\"; remove it, or set "
		 "\"cache = yes\" in the rule",
		 key, ESCAPED(rule->name));
	warn(config, report, cause);
}

static void
check_rule_caching(const struct section *section, struct config *config, struct report *report)
{
	const struct config_rule *rule = &config->rules[section->index];

	if (rule->tier == TIER_DISK && config->dirs.paths == NULL)
		report_error(
			report, settings_line(section, "tier"),
			"tier: \"disk\" needs a cache disk; set \"dirs\" in [cache], or remove "
			"\"tier\"");
	if (rule->cache || rule->name == NULL)
		return;
	if (rule->prefetch && settings_line(section, "prefetch") != 0)
		warn_of_idle_key(config, rule, "prefetch", report);
	if (rule->quota != CONFIG_UNLIMITED)
		warn_of_idle_key(config, rule, "quota", report);
	if (rule->tier != TIER_ANY)
		warn_of_idle_key(config, rule, "tier", report);
}

/* An address may be one that a host name of the export stands for. */
static bool
may_serve(const struct config_export *export, const struct config_server *owner)
{
	for (size_t i = 0; i < export->server_count; i++) {
		const struct config_server *server = &export->servers[i];

		if (server->host != NULL
			    ? owner->host == NULL || strcasecmp(owner->host, server->host) == 0
			    : owner->host == NULL &&
				      address_equal(&owner->address, &server->address))
			return true;
	}
	return export->server_count == 0; /* which has its own message */
}

static void
check_owners(const struct config_rule *rule, const struct config_export *export, unsigned line,
	     struct report *report)
{
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < rule->server_count; i++) {
		const struct config_server *owner = &rule->servers[i];

		if (!may_serve(export, owner)) {
			report_error(report, line,
				     "servers: %s is not a server of [export %s]; name it as that "
				     "does, or add it there",
				     hosts_format(owner, text), ESCAPED(export->name));
			return;
		}
	}
}

void
check_rule(const struct section *section, struct config *config, struct report *report)
{
	struct config_rule *rule = &config->rules[section->index];
	const struct config_export *export = config_export_at(config, rule->path);
	unsigned line = settings_line(section, "path");

	if (export == NULL) {
		refuse_homeless(config, rule->path, line, report);
		return;
	}
	for (const struct config_rule *other = config->rules; other < rule; other++) {
		if (other->name != NULL && other->path != NULL &&
		    strcmp(other->path, rule->path) == 0) {
			report_error(report, line,
				     "path: \"%s\" is that of [rule %s] too; merge the two",
				     ESCAPED(rule->path), ESCAPED(other->name));
			return;
		}
	}
	rule->export = (size_t)(export - config->exports);
	check_owners(rule, export, settings_line(section, "servers"), report);
	if (settings_line(section, "cache") == 0)
		rule->cache = export->cache;
	if (settings_line(section, "ttl") == 0)
		rule->ttl = export->ttl;
	if (settings_line(section, "dir_ttl") == 0)
		rule->dir_ttl = export->dir_ttl;
	if (settings_line(section, "prefetch") == 0)
		rule->prefetch = export->prefetch;
	check_rule_caching(section, config, report);
}

/* A rule for the export's top takes the export's place. */
static void
warn_of_broad_ttl(struct config *config, size_t index, struct report *report)
{
	const struct config_export *export = &config->exports[index];
	const struct config_rule *rule = config_rule_at(config, index, export->name);
	bool has_ttl =
		rule != NULL ? rule->cache && rule->ttl > 0 : export->cache && export->ttl > 0;
	char cause[ESCAPED_SIZE + 256];

	if (!has_ttl || export->read_only)
		return;
	snprintf(cause, sizeof(cause),
		 "all of the writable export %s has a ttl, so code and checkpoints that other "
		 "hosts overwrite will look old here; set ttl in a [rule] for the datasets alone",
		 ESCAPED(export->name));
	warn(config, report, cause);
}

/* An uncached export may still hand prefetch down to a rule that is cached. */
static void
warn_of_idle_prefetch(struct config *config, size_t index, struct report *report)
{
	const struct config_export *export = &config->exports[index];
	char cause[ESCAPED_SIZE + 256];

	if (export->cache || !export->prefetch)
		return;
	for (size_t i = 0; i < config->rule_count; i++) {
		const struct config_rule *rule = &config->rules[i];

		if (rule->export == index && rule->cache && rule->prefetch)
			return;
	}
	snprintf(cause, sizeof(cause),
		 "prefetch in [export %s] has no effect with \"cache = no\"; remove one of the two",
		 ESCAPED(export->name));
	warn(config, report, cause);
}

void
check_whole(struct config *config, struct report *report)
{
	for (size_t i = 0; i < config->export_count; i++) {
		warn_of_broad_ttl(config, i, report);
		warn_of_idle_prefetch(config, i, report);
	}
}

void
check_limit(const struct section *section, struct config *config, struct report *report)
{
	const struct config_limit *limit = &config->limits[section->index];

	if (limit->uids.count > 0 && limit->gids.count > 0)
		report_error(
			report, settings_line(section, "gid"),
			"\"uid\" and \"gid\" do not go together; give each a [limit] of its own");
	/* After an error, an earlier section may be empty for that reason alone. */
	if (!config_limit_is_for_all(limit) || report->count > 0)
		return;
	for (const struct config_limit *other = config->limits; other < limit; other++) {
		if (config_limit_is_for_all(other)) {
			report_error(report, section->line,
				     "[limit %s] is for everyone together, as [limit %s] is; merge "
				     "the two, or add \"uid\" or \"gid\"",
				     ESCAPED(limit->name), ESCAPED(other->name));
			return;
		}
	}
}

void
check_cache(const struct section *section, struct config *config, struct report *report)
{
	(void)section;
	if (config->disk_size != CONFIG_UNLIMITED && config->dirs.count == 0)
		warn(config, report,
		     "disk_size has no effect without a cache disk; set \"dirs\" in [cache], or "
		     "remove \"disk_size\"");
}

void
check_cluster(const struct section *section, struct config *config, struct report *report)
{
	struct config_cluster *cluster = config->cluster;
	bool used = false;

#ifndef HAVE_HIREDIS
	report_error(report, section->line,
		     "[cluster] needs hiredis, and this build has none; install libhiredis-dev, "
		     "and build again");
#endif
	if (check_tls(section, cluster->tls_cert, cluster->tls_key, report) != NULL)
		cluster->tls = true;
	if (cluster->user != NULL && cluster->password_file == NULL)
		report_error(report, settings_line(section, "user"),
			     "user: it needs its password; set \"password_file\"");
	for (size_t i = 0; i < config->export_count; i++)
		used = used || config->exports[i].cluster_name != NULL;
	if (!used)
		warn(config, report,
		     "[cluster] has no effect until an export has a \"cluster_name\"");
}
