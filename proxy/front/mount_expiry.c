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
#define GRACE (3 * SECOND)

#define BUSY_INTERVAL SECOND
#define IDLE_INTERVAL MINUTE

/* This is one reading of the mount table, which takes milliseconds with thousands of mounts. */
struct mount_reading {
	struct mount_expiry *expiry;
	const struct active_config *active;
	struct config listener; /* only what tells our mounts from others, as a reload may come */
	char **sources;
	size_t count, capacity;
	bool complete;
};

struct export_settings {
	const struct config *config;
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
	const struct export_settings *settings = context;
	const struct config *config = settings->config;
	const struct config_export *export = &config->exports[settings->index];

	for (size_t i = 0; i < config->rule_count; i++) {
		const struct config_rule *rule = &config->rules[i];
		const char *top;

		if (rule->export != settings->index)
			continue;
		top = path_below(rule->path, export->name);
		if (path_below(real_path, top) != NULL || path_below(top, real_path) != NULL ||
		    (export->cache &&
		     (!rule->cache || rule->ttl < export->ttl || rule->dir_ttl < export->dir_ttl)))
			return true;
	}
	return export->cache && export->ttl == CONFIG_FOREVER;
}

static void
expire_export(const struct mount_reading *reading, size_t index)
{
	struct export_settings settings = { reading->active->config, index };
	const struct config_export *export = &settings.config->exports[index];
	const char **mounts = must(calloc(reading->count + 1, sizeof(*mounts)));
	struct mounted_paths_expiry expiry = { .mounts = mounts,
					       .touched_before = reading->expiry->read_at - GRACE,
					       .is_worth_keeping = is_worth_keeping,
					       .context = &settings };

	/* A mount may be older than another export with a longer name, so it counts for both. */
	for (size_t i = 0; i < reading->count; i++)
		if ((mounts[expiry.mount_count] = path_below(reading->sources[i], export->name)) !=
		    NULL)
			expiry.mount_count++;
	mounted_paths_expire(reading->active->exports[index].mounts, &expiry);
	free(mounts);
}

static void
on_mount_table_read(void *argument)
{
	struct mount_reading *reading = argument;

	for (size_t i = 0; reading->complete && i < reading->active->config->export_count; i++)
		expire_export(reading, i);
	reading->expiry->reading = false;
	for (size_t i = 0; i < reading->count; i++)
		free(reading->sources[i]);
	free(reading->sources);
	free(reading);
}

void
mount_expiry_tick(struct mount_expiry *expiry, const struct active_config *active,
		  struct workqueue *workqueue, int64_t now)
{
	const struct config *config = active->config;
	struct mount_reading *reading;
	int64_t touched_at = 0;

	for (size_t i = 0; i < config->export_count; i++)
		touched_at = MAX(touched_at, mounted_paths_touched_at(active->exports[i].mounts));
	if (touched_at == 0 || expiry->reading ||
	    now - expiry->read_at <
		    (touched_at >= expiry->read_at - GRACE ? BUSY_INTERVAL : IDLE_INTERVAL))
		return;
	reading = NEW(struct mount_reading);
	reading->expiry = expiry;
	reading->active = active;
	reading->listener.port = config->port;
	reading->listener.rpcbind = config->rpcbind;
	*expiry = (struct mount_expiry){ .read_at = now, .reading = true };
	workqueue_add(workqueue, read_mount_table, on_mount_table_read, reading);
}
