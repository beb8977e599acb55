#include "proxy/config/mount_entry.h"

#include <string.h>

static bool
has_option(const struct mntent *mount, const char *option)
{
	const char *found = hasmntopt(mount, option);

	return found != NULL && (found[strlen(option)] == ',' || found[strlen(option)] == '\0');
}

bool
mount_entry_is_ours(const struct mntent *mount, const struct config *config)
{
	char port[sizeof("port=4294967295")];

	if (strcmp(mount->mnt_type, "nfs") != 0 ||
	    !(has_option(mount, "addr=127.0.0.1") || has_option(mount, "addr=::1")))
		return false;
	/* A mount without a port option found its server through rpcbind. */
	if (hasmntopt(mount, "port") == NULL)
		return config->rpcbind != RPCBIND_NO;
	snprintf(port, sizeof(port), "port=%u", config->port);
	return has_option(mount, port);
}

const char *
mount_entry_source_if_ours(const struct mntent *mount, const struct config *config)
{
	const char *colon = strstr(mount->mnt_fsname, ":/");

	return colon != NULL && mount_entry_is_ours(mount, config) ? colon + 1 : NULL;
}

bool
mount_entry_sends_locks(const char *options)
{
	const struct mntent mount = { .mnt_opts = (char *)options };

	return !has_option(&mount, "nolock") && !has_option(&mount, "local_lock=all");
}

const char *
mount_entry_lock_error(const char *options, enum config_locks locks)
{
	const struct mntent mount = { .mnt_opts = (char *)options };

	if (locks == LOCKS_NAS && !has_option(&mount, "ro") &&
	    (!mount_entry_sends_locks(options) || has_option(&mount, "local_lock=flock") ||
	     has_option(&mount, "local_lock=posix")))
		return "it keeps locks on this host, where they exclude no other";
	return NULL;
}
