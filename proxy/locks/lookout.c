#include "proxy/locks/lookout.h"

#include <fcntl.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/config/mounts.h"

#define TABLE "/proc/self/mounts"
#define MAX_WARNINGS 16

static void
on_changed(evutil_socket_t fd, short what, void *argument)
{
	struct lookout *lookout = argument;

	(void)fd, (void)what;
	lookout->stale = true;
	lookout->changed(lookout);
}

/* The table is always readable, and each change is a new edge. */
void
lookout_start(struct lookout *lookout, struct event_base *base)
{
	lookout->warnings = must(json_array());
	lookout->stale = true;
	lookout->fd = open(TABLE, O_RDONLY | O_CLOEXEC);
	if (lookout->fd < 0)
		return;
	lookout->event = must(
		event_new(base, lookout->fd, EV_READ | EV_ET | EV_PERSIST, on_changed, lookout));
	event_add(lookout->event, NULL);
}

void
lookout_stop(struct lookout *lookout)
{
	if (lookout->event != NULL) {
		event_free(lookout->event);
		close(lookout->fd);
	}
	json_decref(lookout->warnings);
}

static bool
is_among(const json_t *warnings, const json_t *warning)
{
	const json_t *other;
	size_t i;

	json_array_foreach(warnings, i, other)
		if (json_equal(other, warning))
			return true;
	return false;
}

void
lookout_tick(struct lookout *lookout, const struct config *config)
{
	const struct mntent *mount;
	json_t *warnings;
	FILE *table;

	if (!lookout->stale || (table = setmntent(TABLE, "re")) == NULL)
		return;
	lookout->stale = false;
	warnings = must(json_array());
	lookout->sends_locks = false;
	while ((mount = getmntent(table)) != NULL) {
		const char *fault;
		json_t *warning;

		if (!mount_is_ours(mount, config))
			continue;
		lookout->sends_locks = lookout->sends_locks || mount_sends_locks(mount->mnt_opts);
		if (json_array_size(warnings) == MAX_WARNINGS ||
		    (fault = mount_lock_fault(mount->mnt_opts, config->locks)) == NULL)
			continue;
		warning = must(json_sprintf("%s: %s; mount it again " MOUNT_LOCK_CURE,
					    ESCAPED(mount->mnt_dir), fault));
		if (!is_among(lookout->warnings, warning))
			log_warning("%s", json_string_value(warning));
		json_array_append_new(warnings, warning);
	}
	endmntent(table);
	json_decref(lookout->warnings);
	lookout->warnings = warnings;
}
