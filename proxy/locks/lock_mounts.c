#include "proxy/locks/lock_mounts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/config/mount_entry.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/lib/nfs_volumes.h"

#define MAX_WARNINGS 16

static void
on_changed(evutil_socket_t fd, short what, void *argument)
{
	struct lock_mounts *mounts = argument;

	(void)fd, (void)what;
	mounts->stale = true;
	mounts->changed(mounts);
}

/* The mount table is always readable, and signals each change as a new edge. */
void
lock_mounts_start(struct lock_mounts *mounts, struct event_base *base)
{
	mounts->warnings = must(json_array());
	mounts->stale = true;
	mounts->fd = open(MOUNT_TABLE_PATH, O_RDONLY | O_CLOEXEC);
	if (mounts->fd < 0)
		return;
	mounts->event =
		must(event_new(base, mounts->fd, EV_READ | EV_ET | EV_PERSIST, on_changed, mounts));
	event_add(mounts->event, NULL);
}

void
lock_mounts_stop(struct lock_mounts *mounts)
{
	if (mounts->event != NULL) {
		event_free(mounts->event);
		close(mounts->fd);
	}
	json_decref(mounts->warnings);
}

static bool
contains_warning(const json_t *warnings, const json_t *warning)
{
	const json_t *other;
	size_t i;

	json_array_foreach(warnings, i, other)
		if (json_equal(other, warning))
			return true;
	return false;
}

void
lock_mounts_tick(struct lock_mounts *mounts, const struct config *config)
{
	const struct mntent *mount;
	json_t *warnings;
	struct mount_table table;

	if (!mounts->stale || !mount_table_open(&table, MOUNT_TABLE_PATH))
		return;
	mounts->stale = false;
	warnings = must(json_array());
	mounts->sends_locks = false;
	while ((mount = mount_table_next(&table)) != NULL) {
		const char *problem;
		json_t *warning;

		if (!mount_entry_is_ours(mount, config))
			continue;
		mounts->sends_locks |= mount_entry_sends_locks(mount->mnt_opts);
		if (json_array_size(warnings) == MAX_WARNINGS ||
		    (problem = mount_entry_lock_error(mount->mnt_opts, config->locks)) == NULL)
			continue;
		warning = must(json_sprintf("%s: %s; mount it again " MOUNT_ENTRY_LOCK_FIX,
					    ESCAPED(mount->mnt_dir), problem));
		if (!contains_warning(mounts->warnings, warning))
			log_warning("%s", json_string_value(warning));
		json_array_append_new(warnings, warning);
	}
	mount_table_close(&table);
	json_decref(mounts->warnings);
	mounts->warnings = warnings;
}

enum port_mount_state
lock_mounts_port_state(uint16_t port)
{
	FILE *file = fopen(NFS_VOLUMES_PATH, "re");
	struct nfs_volume volume;
	bool found = false;

	if (file == NULL)
		return PORT_MOUNTS_UNKNOWN;
	while (!found && nfs_volumes_next(file, &volume))
		found = volume.version == 3 && volume.on_loopback && volume.port == port;
	fclose(file);
	return found ? PORT_MOUNTED : PORT_NOT_MOUNTED;
}
