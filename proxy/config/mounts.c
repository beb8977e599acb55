#include "proxy/config/mounts.h"

#include <string.h>

static bool
has_option(const struct mntent *mount, const char *option)
{
	const char *found = hasmntopt(mount, option);

	return found != NULL && (found[strlen(option)] == ',' || found[strlen(option)] == '\0');
}

bool
mount_is_ours(const struct mntent *mount, const struct config *config)
{
	char port[sizeof("port=4294967295")];

	if (strcmp(mount->mnt_type, "nfs") != 0 ||
	    !(has_option(mount, "addr=127.0.0.1") || has_option(mount, "addr=::1")))
		return false;
	/* One without a port found its server through rpcbind. */
	if (hasmntopt(mount, "port") == NULL)
		return config->rpcbind != RPCBIND_NO;
	snprintf(port, sizeof(port), "port=%u", config->port);
	return has_option(mount, port);
}
