#include "proxy/doctor/check_mounts.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/config/mount_entry.h"
#include "proxy/doctor/sysctl.h"
#include "proxy/lib/memory.h"

/* Cuts the next field off a line, and turns each \ooo in it back into its byte. */
static char *
next_field(char **rest)
{
	char *field = *rest, *out = field;

	if (strsep(rest, " \n") == NULL)
		return NULL;
	for (const char *in = field; *in != '\0'; in++) {
		if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return field;
}

/* proc(5) has the format. */
static bool
parse_mountinfo_line(char *line, struct mntent *mount, char **device)
{
	char *tail = strstr(line, " - ");

	if (tail == NULL)
		return false;
	*tail = '\0';
	tail += strlen(" - ");
	next_field(&line);
	next_field(&line);
	*device = next_field(&line);
	next_field(&line);
	mount->mnt_dir = next_field(&line);
	mount->mnt_type = next_field(&tail);
	mount->mnt_fsname = next_field(&tail);
	mount->mnt_opts = next_field(&tail);
	return mount->mnt_dir != NULL && mount->mnt_opts != NULL;
}

static bool
is_uncached(const struct config *config, const char *path)
{
	const struct config_export *export = config_find_export(config, path);
	const struct config_rule *rule;

	if (export == NULL)
		return false;
	rule = config_find_rule(config, (size_t)(export - config->exports), path);
	return !(rule != NULL ? rule->cache : export->cache);
}

static void
add_mount(struct mount_facts_list *mounts, char *line, const struct config *config)
{
	struct mntent mount = { 0 };
	const char *colon;
	char *device;
	bool ours;

	if (!parse_mountinfo_line(line, &mount, &device) ||
	    (colon = strstr(mount.mnt_fsname, ":/")) == NULL)
		return;
	ours = mount_entry_is_ours(&mount, config);
	if (!ours && strncmp(mount.mnt_fsname, "localhost:", strlen("localhost:")) != 0)
		return;
	mounts->items =
		must(reallocarray(mounts->items, mounts->count + 1, sizeof(*mounts->items)));
	mounts->items[mounts->count++] = (struct mount_facts){
		.point = must(strdup(mount.mnt_dir)),
		.path = must(strdup(colon + 1)),
		.options = must(strdup(mount.mnt_opts)),
		.device = must(strdup(device)),
		.ours = ours,
		.uncached = is_uncached(config, colon + 1),
		.read_ahead_kb = sysctl_read_int("/sys/class/bdi/%s/read_ahead_kb", device),
	};
}

void
check_mounts_gather(struct mount_facts_list *mounts, const char *file, const struct config *config)
{
	FILE *table = fopen(file, "re");
	char *line = NULL;
	size_t size = 0;

	*mounts = (struct mount_facts_list){ .unknown = table == NULL };
	if (table == NULL)
		return;
	while (getline(&line, &size, table) > 0)
		add_mount(mounts, line, config);
	free(line);
	fclose(table);
}

void
check_mounts_clear(struct mount_facts_list *mounts)
{
	for (size_t i = 0; i < mounts->count; i++) {
		free(mounts->items[i].point);
		free(mounts->items[i].path);
		free(mounts->items[i].options);
		free(mounts->items[i].device);
	}
	free(mounts->items);
	*mounts = (struct mount_facts_list){ 0 };
}
