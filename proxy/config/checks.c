#include "proxy/config/checks.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/config/escape.h"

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

void
check_export(const struct section *section, struct config *config, struct report *report)
{
	const struct config_export *export = &config->exports[section->index];
	unsigned line = settings_line(section, "local");
	char text[ADDRESS_TEXT_SIZE];
	size_t total = 0;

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

void
check_proxy(const struct section *section, struct config *config, struct report *report)
{
	bool writable = false;

	for (size_t i = 0; i < config->export_count; i++)
		writable = writable || !config->exports[i].read_only;
	if (writable && settings_line(section, "locks") == 0)
		warn(config, report,
		     "locks on a writable export exclude only programs on this host; "
		     "to accept that, set \"locks = local\" in [proxy]");
}
