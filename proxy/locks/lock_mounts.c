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

#define MAX_WARNINGS 16

#define IPV4_LOOPBACK "7f000001"
#define IPV6_LOOPBACK "00000000000000000000000000000001"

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

/* A line begins with the version, and the address and port in hex, as in "v3 7f000001  126". */
static bool
is_loopback_mount(const char *line, uint16_t port)
{
	char address[sizeof(IPV6_LOOPBACK)], port_text[sizeof("ffff")];

	return sscanf(line, "v3 %32s %4s", address, port_text) == 2 &&
	       (strcmp(address, IPV4_LOOPBACK) == 0 || strcmp(address, IPV6_LOOPBACK) == 0) &&
	       strtoul(port_text, NULL, 16) == port;
}

enum port_mount_state
lock_mounts_port_state(uint16_t port)
{
	FILE *file = fopen("/proc/net/nfsfs/volumes", "re");
	bool found = false;
	char line[256];

	if (file == NULL)
		return PORT_MOUNTS_UNKNOWN;
	while (!found && fgets(line, sizeof(line), file) != NULL)
		found = is_loopback_mount(line, port);
	fclose(file);
	return found ? PORT_MOUNTED : PORT_NOT_MOUNTED;
}
