#include "proxy/doctor/host.h"

#include <linux/capability.h>
#include <string.h>

#include "proxy/cli/fields.h"
#include "proxy/config/escape.h"
#include "proxy/doctor/knob.h"

static const struct {
	unsigned bit;
	const char *name;
	enum level level;
	const char *without;
} needs[] = {
	{ CAP_NET_BIND_SERVICE, "CAP_NET_BIND_SERVICE", LEVEL_PROBLEM,
	  "it cannot reach the NAS from a reserved port" },
	{ CAP_SYS_RESOURCE, "CAP_SYS_RESOURCE", LEVEL_WARNING,
	  "a lack of memory can have it killed, or have it wait for its own writeback" },
	{ CAP_IPC_LOCK, "CAP_IPC_LOCK", LEVEL_WARNING,
	  "a lack of memory can push its code out while it is needed to free some" },
};

/* A warning of the conf file or the daemon ends in its way out. */
static void
pass_on(const char *warning, struct findings *findings)
{
	char text[ESCAPE_SIZE(ESCAPED_SIZE)], *mend;

	/* It has its names escaped already. */
	if (escape_is_printable(warning) && strlen(warning) < sizeof(text))
		memcpy(text, warning, strlen(warning) + 1);
	else
		escape_string(text, sizeof(text), warning);
	if ((mend = strrchr(text, ';')) != NULL)
		*mend++ = '\0';
	findings_add(findings, LEVEL_WARNING, "%s\n%s", text,
		     mend != NULL ? mend + strspn(mend, " ") : "see nfsplus.conf(5)");
}

/* A warning of the conf file begins with that file's name, as it was typed. */
static const char *
past_file(const char *warning)
{
	const char *colon = strstr(warning, ": ");

	return colon != NULL ? colon + strlen(": ") : warning;
}

/* An older daemon does not say what it has read. */
static bool
is_unread(const struct host_facts *host, const struct config *config)
{
	const char *digest = text_of(host->status, "conf_digest");

	return *digest != '\0' && strcmp(digest, config->digest) != 0;
}

static void
judge_conf(const struct host_facts *host, const struct config *config, struct findings *findings)
{
	findings_about(findings, "conf",
		       config->export_count > 0 ? config->file : CONFIG_DEFAULT_FILE);
	if (config->export_count == 0)
		findings_add(findings, LEVEL_SKIPPED,
			     "it is absent or unreadable, so the defaults stand in\nwrite it, "
			     "name it with -c, or run this as root");
	else if (is_unread(host, config))
		findings_add(findings, LEVEL_WARNING,
			     "it differs from what the daemon has read\nrun: nfsplus reload");
	else if (config->warning_count == 0)
		findings_add(findings, LEVEL_OK, "it is valid");
	for (size_t i = 0; i < config->warning_count; i++)
		pass_on(past_file(config->warnings[i]), findings);
}

static bool
is_conf_warning(const char *warning, const struct config *config)
{
	for (size_t i = 0; i < config->warning_count; i++)
		if (strcmp(past_file(config->warnings[i]), past_file(warning)) == 0)
			return true;
	return false;
}

static bool
is_lock_trouble(const char *warning, const struct host_facts *host)
{
	const char *trouble = text_of(host->status, "lock_trouble");

	return *trouble != '\0' && strstr(warning, trouble) != NULL;
}

static void
judge_daemon(const struct host_facts *host, const struct config *config, struct findings *findings)
{
	const char *version = json_string_value(json_object_get(host->status, "version"));
	const json_t *warning;
	size_t i;

	findings_about(findings, "daemon", "nfsplusd");
	if (host->forbidden)
		findings_add(findings, LEVEL_SKIPPED, "%s is closed to you\nrun this as root",
			     ESCAPED(config->control));
	else if (host->status == NULL)
		findings_add(findings, LEVEL_PROBLEM,
			     "no status from %s: %s\nstart it, or see in its log why it has "
			     "stopped; its mounts wait until then",
			     ESCAPED(config->control), host->cause);
	else if (version != NULL && strcmp(version, PACKAGE_VERSION) != 0)
		findings_add(findings, LEVEL_NOTE,
			     "version %s runs, but this program is " PACKAGE_VERSION
			     "\nrestart it; its mounts may stay",
			     ESCAPED(version));
	else
		findings_add(findings, LEVEL_OK, "it answers");
	json_array_foreach(json_object_get(host->status, "warnings"), i, warning) {
		const char *text = json_string_value(warning);

		if (text == NULL || is_conf_warning(text, config))
			continue;
		findings_about(findings, is_lock_trouble(text, host) ? "locks" : "daemon",
			       "nfsplusd");
		pass_on(text, findings);
	}
}

static void
judge_capabilities(const struct host_facts *host, struct findings *findings)
{
	unsigned remarks = findings_remarks(findings);

	findings_about(findings, "capabilities", "nfsplusd");
	if (!host->capabilities_known) {
		findings_add(findings, LEVEL_SKIPPED, "its process is not to be seen\n%s",
			     host->status != NULL ? "run this as root, outside any container"
						  : "run this again once it answers");
		return;
	}
	for (size_t i = 0; i < sizeof(needs) / sizeof(needs[0]); i++)
		if ((host->capabilities >> needs[i].bit & 1) == 0)
			findings_add(findings, needs[i].level,
				     "without %s, %s\ngrant it in the daemon's unit or container, "
				     "and restart the daemon",
				     needs[i].name, needs[i].without);
	if (findings_remarks(findings) == remarks)
		findings_add(findings, LEVEL_OK, "it has all that it needs");
}

static void
judge_ports(const struct host_facts *host, const struct config *config, struct findings *findings)
{
	findings_about(findings, "low-ports", "this host");
	if (host->first_open_port == KNOB_UNKNOWN)
		findings_add(findings, LEVEL_SKIPPED,
			     "net.ipv4.ip_unprivileged_port_start cannot be read\nrun this where "
			     "/proc/sys is mounted");
	else if (host->first_open_port < IPPORT_RESERVED)
		findings_add(findings, LEVEL_PROBLEM,
			     "any user may bind ports from %d, and so claim any uid to the daemon "
			     "and the NAS\nrun, and keep in /etc/sysctl.d: sysctl "
			     "net.ipv4.ip_unprivileged_port_start=%d",
			     host->first_open_port, IPPORT_RESERVED);
	else
		findings_add(findings, LEVEL_OK, "ordinary users cannot bind them");
	if (config->unprivileged_clients)
		findings_add(findings, LEVEL_WARNING,
			     "the daemon believes callers on high ports, so any user may claim any "
			     "uid\nremove unprivileged_clients from [proxy]");
	if (config->port >= IPPORT_RESERVED)
		findings_add(
			findings, LEVEL_WARNING,
			"any user may listen on port %u while the daemon is away, and serve its "
			"mounts\nset a port below %d in [proxy]",
			config->port, IPPORT_RESERVED);
}

void
host_judge(const struct host_facts *host, const struct config *config, struct findings *findings)
{
	judge_conf(host, config, findings);
	judge_daemon(host, config, findings);
	judge_capabilities(host, findings);
	judge_ports(host, config, findings);
}
