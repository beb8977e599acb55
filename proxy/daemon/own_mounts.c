#include "proxy/daemon/own_mounts.h"

#include <limits.h>
#include <syslog.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/config/mount_entry.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/mount_table.h"

struct own_mount_search {
	const struct config *config;
	bool found;
};

/* Compares only the text of `path`, which must be normalized. */
static bool
is_on_own_mount(const char *path, const struct config *config)
{
	struct mount_table table;
	const struct mntent *mount;
	bool below = false;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return false;
	while (!below && (mount = mount_table_next(&table)) != NULL)
		below = mount_entry_is_ours(mount, config) &&
			path_below(path, mount->mnt_dir) != NULL;
	mount_table_close(&table);
	return below;
}

static ssize_t
readlink_unless_own(void *context, const char *path, const char *rest, char target[PATH_MAX])
{
	struct own_mount_search *search = context;

	(void)rest;
	search->found = search->found || is_on_own_mount(path, search->config);
	return search->found ? -1 : readlink(path, target, PATH_MAX);
}

/* Fails if resolving `path` enters one of our mounts, even if a symbolic link then leaves it. */
static bool
check_setting(const char *key, const char *path, const struct config *config)
{
	struct own_mount_search search = { .config = config };
	char resolved[PATH_MAX] = "", remaining[PATH_MAX];

	if (path == NULL)
		return true;
	snprintf(remaining, sizeof(remaining), "%s", path);
	path_resolve(resolved, remaining, readlink_unless_own, &search);
	if (search.found)
		log_error("%s = %s is on a mount of nfsplusd itself, which would then wait for "
			  "itself; choose a local file system",
			  key, ESCAPED(path));
	return !search.found;
}

static bool
check_log(const struct config *config)
{
	char path[PATH_MAX] = "";

	if (readlink("/proc/self/fd/2", path, sizeof(path) - 1) < 0 || path[0] != '/' ||
	    !is_on_own_mount(path, config))
		return true;
	/* Writing this to standard error would hang, so it goes to syslog. */
	syslog(LOG_DAEMON | LOG_ERR,
	       "the log, %s, is on a mount of nfsplusd itself, which would then wait for itself; "
	       "send standard error to a local file system",
	       ESCAPED(path));
	return false;
}

bool
own_mounts_check(const struct config *config)
{
	bool ok = check_log(config) && check_setting("state_dir", config->state_dir, config) &&
		  check_setting("control", config->control, config);

	for (size_t i = 0; ok && i < config->dirs.count; i++)
		ok = check_setting("dirs", config->dirs.paths[i], config);
	for (size_t i = 0; ok && i < config->export_count; i++) {
		const struct config_export *export = &config->exports[i];

		if (export->tls)
			ok = check_setting("tls_ca", export->tls_ca, config) &&
			     check_setting("tls_cert", export->tls_cert, config) &&
			     check_setting("tls_key", export->tls_key, config);
	}
	return ok;
}
