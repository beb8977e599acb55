#include "proxy/doctor/check_host.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "proxy/cli/status_reply.h"
#include "proxy/doctor/sysctl.h"

/* 0 if it is not known, as from another PID namespace. */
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
					    host->errmsg);
	if (host->status != NULL && status_reply_code(host->status) == STATUS_CODE_NO_ANSWER) {
		json_decref(host->status);
		host->status = NULL;
		snprintf(host->errmsg, sizeof(host->errmsg), "its reply has an unknown format");
	}
	host->capabilities_known = read_capabilities(
		find_daemon_pid(config->control, &host->forbidden), &host->capabilities);
	host->unprivileged_port_start =
		sysctl_read_int("/proc/sys/net/ipv4/ip_unprivileged_port_start");
}
