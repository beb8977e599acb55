/*
 * Checks the conf file, the daemon, its capabilities, and who may bind ports below 1024 on this
 * host.
 */
#include "proxy/doctor/checks.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/status_reply.h"
#include "proxy/doctor/sysctl.h"
#include "proxy/lib/escape.h"

#define SEE_MANUAL_FIX "see nfsplus.conf(5)"

static const struct {
	unsigned bit;
	const char *name;
	enum finding_level level;
	const char *without;
} needed_capabilities[] = {
	{ CAP_NET_BIND_SERVICE, "CAP_NET_BIND_SERVICE", FINDING_PROBLEM,
	  "it cannot reach the NAS from a reserved port" },
	{ CAP_SYS_RESOURCE, "CAP_SYS_RESOURCE", FINDING_WARNING,
	  "a lack of memory can have it killed, or have it wait for its own writeback" },
	{ CAP_IPC_LOCK, "CAP_IPC_LOCK", FINDING_WARNING,
	  "a lack of memory can page its code out while it is needed to free memory" },
};

/* Returns the pid that listens on the control socket, or 0, as from another PID namespace. */
static pid_t
find_daemon_pid(const char *path, bool *forbidden)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct ucred peer = { 0 };

	if (fd < 0)
		return 0;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	else
		*forbidden = errno == EACCES;
	close(fd);
	return peer.pid;
}

static bool
read_capabilities(pid_t pid, uint64_t *capabilities)
{
	static const char label[] = "CapEff:";
	char line[256];
	bool found = false;
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/status", (int)pid);
	if ((file = fopen(line, "re")) == NULL)
		return false;
	while (!found && fgets(line, sizeof(line), file) != NULL)
		found = strncmp(line, label, strlen(label)) == 0;
	fclose(file);
	if (found)
		*capabilities = strtoull(line + strlen(label), NULL, 16);
	return found;
}

void
check_host_gather(struct host_facts *host, const struct config *config)
{
	*host = (struct host_facts){ 0 };
	host->status = control_client_query(config->control, "status", CONTROL_CLIENT_TIMEOUT_MS,
					    &host->errmsg);
	if (host->status != NULL && status_reply_code(host->status) == STATUS_CODE_NO_ANSWER) {
		json_decref(host->status);
		host->status = NULL;
		errmsg_set(&host->errmsg, "its reply has an unknown format");
	}
	host->capabilities_known = read_capabilities(
		find_daemon_pid(config->control, &host->forbidden), &host->capabilities);
	host->unprivileged_port_start =
		sysctl_read_int("/proc/sys/net/ipv4/ip_unprivileged_port_start");
}

/* A conf warning starts with the file's name, which the daemon may spell differently. */
static const char *
skip_file_name(const char *warning)
{
	const char *colon = strstr(warning, ": ");

	return colon != NULL ? colon + strlen(": ") : warning;
}

/* Without a status there is no digest, and nothing to compare. */
static bool
needs_reload(const struct host_facts *host, const struct config *config)
{
	const char *digest = field_text(host->status, "conf_digest");

	return *digest != '\0' && strcmp(digest, config->digest) != 0;
}

static void
evaluate_conf(const struct host_facts *host, const struct config *config, struct findings *findings)
{
	findings_set_subject(findings, "conf",
			     config->export_count > 0 ? config->file : CONFIG_DEFAULT_FILE);
	if (config->export_count == 0)
		findings_add(findings, FINDING_SKIPPED,
			     "it is absent or unreadable, so the defaults are assumed\nwrite it, "
			     "name it with -c, or run this as root");
	else if (needs_reload(host, config))
		findings_add(findings, FINDING_WARNING,
			     "it differs from what the daemon has read\nrun: nfsplus reload");
	else if (config->warning_count == 0)
		findings_add(findings, FINDING_OK, "it is valid");
	for (size_t i = 0; i < config->warning_count; i++)
		findings_add_message(findings, FINDING_WARNING, skip_file_name(config->warnings[i]),
				     SEE_MANUAL_FIX);
}

static bool
is_conf_warning(const char *warning, const struct config *config)
{
	for (size_t i = 0; i < config->warning_count; i++)
		if (strcmp(skip_file_name(config->warnings[i]), skip_file_name(warning)) == 0)
			return true;
	return false;
}

static bool
is_lock_error(const char *warning, const struct host_facts *host)
{
	const char *lock_error = field_text(host->status, "lock_trouble");

	return *lock_error != '\0' && strstr(warning, lock_error) != NULL;
}

static const char *
check_of_warning(const char *warning, const struct host_facts *host)
{
	if (strncmp(warning, "[rule ", strlen("[rule ")) == 0)
		return "rule";
	return is_lock_error(warning, host) ? "locks" : "daemon";
}

/* Reports rules that the daemon could not check. Its warnings name those that match nothing. */
static void
evaluate_rules(const json_t *export, struct findings *findings)
{
	const json_t *rule;
	size_t i;

	json_array_foreach(json_object_get(export, "staleness"), i, rule) {
		findings_set_subject(findings, "rule", field_text(rule, "rule"));
		if (field_state_is(rule, "unknown"))
			findings_add(findings, FINDING_SKIPPED,
				     "root cannot look up %s: %s\nsee that it is a directory, and "
				     "that no symbolic link leads to it",
				     ESCAPED(field_text(rule, "path")),
				     ESCAPED(field_text(rule, "reason")));
	}
}

static void
evaluate_daemon(const struct host_facts *host, const struct config *config,
		struct findings *findings)
{
	const char *version = field_string(host->status, "version");
	const json_t *warning;
	size_t i;

	findings_set_subject(findings, "daemon", "nfsplusd");
	if (host->forbidden)
		findings_add(findings, FINDING_SKIPPED, "%s: permission denied\nrun this as root",
			     ESCAPED(config->control));
	else if (host->status == NULL)
		findings_add(findings, FINDING_PROBLEM,
			     "no status from %s: %s\nstart it, or see in its log why it has "
			     "stopped; its mounts wait until then",
			     ESCAPED(config->control), host->errmsg.text);
	else if (version != NULL && strcmp(version, PACKAGE_VERSION) != 0)
		findings_add(findings, FINDING_NOTE,
			     "version %s runs, but this program is " PACKAGE_VERSION
			     "\nrestart it; its mounts may stay",
			     ESCAPED(version));
	else
		findings_add(findings, FINDING_OK, "it answers");
	json_array_foreach(json_object_get(host->status, "warnings"), i, warning) {
		const char *text = json_string_value(warning);

		if (text == NULL || is_conf_warning(text, config))
			continue;
		findings_set_subject(findings, check_of_warning(text, host), "nfsplusd");
		findings_add_message(findings, FINDING_WARNING, text, SEE_MANUAL_FIX);
	}
}

static void
evaluate_capabilities(const struct host_facts *host, struct findings *findings)
{
	findings_set_subject(findings, "capabilities", "nfsplusd");
	if (!host->capabilities_known) {
		findings_add(findings, FINDING_SKIPPED,
			     "cannot read /proc/PID/status of the daemon\n%s",
			     host->status != NULL ? "run this as root, outside any container"
						  : "run this again once it answers");
		return;
	}
	for (size_t i = 0; i < sizeof(needed_capabilities) / sizeof(needed_capabilities[0]); i++)
		if ((host->capabilities >> needed_capabilities[i].bit & 1) == 0)
			findings_add(findings, needed_capabilities[i].level,
				     "without %s, %s\ngrant it in the daemon's unit or container, "
				     "and restart the daemon",
				     needed_capabilities[i].name, needed_capabilities[i].without);
	if (!findings->subject_has_findings)
		findings_add(findings, FINDING_OK, "it has all that it needs");
}

static void
evaluate_ports(const struct host_facts *host, const struct config *config,
	       struct findings *findings)
{
	findings_set_subject(findings, "low-ports", "this host");
	if (host->unprivileged_port_start == SYSCTL_UNKNOWN)
		findings_add(findings, FINDING_SKIPPED,
			     "net.ipv4.ip_unprivileged_port_start cannot be read\nrun this where "
			     "/proc/sys is mounted");
	else if (host->unprivileged_port_start < IPPORT_RESERVED)
		findings_add(findings, FINDING_PROBLEM,
			     "any user may bind ports from %d, and so claim any uid to the daemon "
			     "and the NAS\nrun, and keep in /etc/sysctl.d: sysctl "
			     "net.ipv4.ip_unprivileged_port_start=%d",
			     host->unprivileged_port_start, IPPORT_RESERVED);
	else
		findings_add(findings, FINDING_OK, "ordinary users cannot bind them");
	if (config->unprivileged_clients)
		findings_add(findings, FINDING_WARNING,
			     "the daemon trusts callers on high ports, so any user may claim any "
			     "uid\nremove unprivileged_clients from [proxy]");
	if (config->port >= IPPORT_RESERVED)
		findings_add(
			findings, FINDING_WARNING,
			"any user may listen on port %u while the daemon is stopped, and serve its "
			"mounts\nset a port below %d in [proxy]",
			config->port, IPPORT_RESERVED);
}

void
check_host_evaluate(const struct host_facts *host, const struct config *config,
		    struct findings *findings)
{
	const json_t *export;
	size_t i;

	evaluate_conf(host, config, findings);
	evaluate_daemon(host, config, findings);
	json_array_foreach(json_object_get(host->status, "exports"), i, export)
		evaluate_rules(export, findings);
	evaluate_capabilities(host, findings);
	evaluate_ports(host, config, findings);
}
