#include "proxy/front/mount_expiry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/config/mount_entry.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/state/mounted_paths.h"

/* A mount or unmount has this long to show in the mount table. */
#define MOUNT_TABLE_DELAY (3 * SECOND)

#define BUSY_INTERVAL SECOND
#define IDLE_INTERVAL MINUTE

/* This is one reading of the mount table, which takes milliseconds with thousands of mounts. */
struct mount_reading {
	struct mount_expiry *expiry;
	/* A reload may free the config, so the settings that identify our mounts are copied. */
	struct config listener;
	char **sources;
	size_t count, capacity;
	bool complete;
};

struct expiring_export {
	const struct mount_expiry *expiry;
	size_t index;
};

static void
read_mount_table(void *argument)
{
	struct mount_reading *reading = argument;
	const struct mntent *mount;
	struct mount_table table;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return;
	while ((mount = mount_table_next(&table)) != NULL) {
		const char *source = mount_entry_source_if_ours(mount, &reading->listener);
		char *path;

		if (source == NULL)
			continue;
		if (reading->count == reading->capacity) {
			reading->capacity = 2 * reading->capacity + 16;
			reading->sources = must(reallocarray(reading->sources, reading->capacity,
							     sizeof(*reading->sources)));
		}
		path = must(strdup(source));
		if (path_normalize(path + 1))
			reading->sources[reading->count++] = path;
		else
			free(path);
	}
	reading->complete = !ferror(table.file);
	mount_table_close(&table);
}

/*
 * A container may still use a mount that has left our mount table. So a path is kept if its files
 * could otherwise lose a rule, or get a stricter one. Under `ttl = forever` it is kept so that it
 * can be mounted again without mountd.
 */
static bool
is_worth_keeping(void *context, const char *real_path)
{
	const struct expiring_export *expiring = context;
	const struct config *config = expiring->expiry->active->config;
	const struct config_export *export = &config->exports[expiring->index];

	for (size_t i = 0; i < config->rule_count; i++) {
		const struct config_rule *rule = &config->rules[i];
		const char *top;

		if (rule->export != expiring->index)
			continue;
		top = path_below(rule->path, export->name);
		if (path_below(real_path, top) != NULL || path_below(top, real_path) != NULL ||
		    (export->cache &&
		     (!rule->cache || rule->ttl < export->ttl || rule->dir_ttl < export->dir_ttl)))
			return true;
	}
	return export->cache && export->ttl == CONFIG_FOREVER;
}

static bool
is_needed(void *context, const char *real_path)
{
	const struct expiring_export *expiring = context;

	return expiring->expiry->is_needed(expiring->expiry->context, expiring->index, real_path);
}

static void
expire_export(const struct mount_reading *reading, size_t index)
{
	struct expiring_export expiring = { reading->expiry, index };
	const struct export *export = &reading->expiry->active->exports[index];
	const char **mounts = must(calloc(reading->count + 1, sizeof(*mounts)));
	struct mounted_paths_expiry expiry = { .mounts = mounts,
					       .touched_before =
						       reading->expiry->read_at - MOUNT_TABLE_DELAY,
					       .is_worth_keeping = is_worth_keeping,
					       .is_needed = is_needed,
					       .context = &expiring };

	/* A mount may be older than another export with a longer name, so it counts for both. */
	for (size_t i = 0; i < reading->count; i++)
		if ((mounts[expiry.mount_count] =
			     path_below(reading->sources[i], export->config->name)) != NULL)
			expiry.mount_count++;
	mounted_paths_expire(export->mounts, &expiry);
	free(mounts);
}

static void
on_mount_table_read(void *argument)
{
	struct mount_reading *reading = argument;
	struct mount_expiry *expiry = reading->expiry;

	if (reading->complete && !expiry->stopped)
		for (size_t i = 0; i < expiry->active->config->export_count; i++)
			expire_export(reading, i);
	expiry->reading = false;
	for (size_t i = 0; i < reading->count; i++)
		free(reading->sources[i]);
	free(reading->sources);
	free(reading);
}

void
mount_expiry_tick(struct mount_expiry *expiry, int64_t now)
{
	const struct active_config *active = expiry->active;
	const struct config *config = active->config;
	struct mount_reading *reading;
	int64_t touched_at = 0;

	for (size_t i = 0; i < config->export_count; i++)
		touched_at = MAX(touched_at, mounted_paths_touched_at(active->exports[i].mounts));
	if (touched_at == 0 || expiry->reading ||
	    now - expiry->read_at < (touched_at >= expiry->read_at - MOUNT_TABLE_DELAY
					     ? BUSY_INTERVAL
					     : IDLE_INTERVAL))
		return;
	reading = NEW(struct mount_reading);
	reading->expiry = expiry;
	reading->listener.port = config->port;
	reading->listener.rpcbind = config->rpcbind;
	expiry->read_at = now;
	expiry->reading = true;
	workqueue_add(expiry->workqueue, read_mount_table, on_mount_table_read, reading);
}

void
mount_expiry_stop(struct mount_expiry *expiry)
{
	expiry->stopped = true;
	for (size_t i = 0; i < expiry->active->config->export_count; i++)
		mounted_paths_flush(expiry->active->exports[i].mounts);
}
