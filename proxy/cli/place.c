#include "proxy/cli/place.h"

#include <errno.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/config/mounts.h"

#define MAX_LINKS_FOLLOWED 40
#define LOCALHOST "localhost:"

struct mount {
	struct mount *earlier;
	char *point;  /* "" for the root */
	char *source; /* NULL unless it is ours */
};

struct mount_table {
	struct mount *last;
	ssize_t (*read_link)(const char *path, char *target, size_t size); /* or NULL */
	bool keep_off;
};

/* A bind mount names its own folder. */
static const char *
source_if_ours(const struct mntent *mount, const struct config *config)
{
	const char *colon = strstr(mount->mnt_fsname, ":/");

	return colon != NULL && mount_is_ours(mount, config) ? colon + 1 : NULL;
}

static bool
add_mount(struct mount_table *table, const char *point, const char *source)
{
	struct mount *mount = calloc(1, sizeof(*mount));

	if (mount == NULL)
		return false;
	mount->earlier = table->last;
	table->last = mount;
	return (mount->point = strdup(strcmp(point, "/") == 0 ? "" : point)) != NULL &&
	       (source == NULL || (mount->source = strdup(source)) != NULL);
}

struct mount_table *
mount_table_read(const char *file, const struct config *config)
{
	struct mount_table *table = calloc(1, sizeof(*table));
	char line[8 * PATH_MAX];
	struct mntent mount;
	FILE *in;

	if (table == NULL || (in = setmntent(file, "re")) == NULL)
		return table;
	while (table != NULL && getmntent_r(in, &mount, line, sizeof(line)) != NULL) {
		if (!add_mount(table, mount.mnt_dir, source_if_ours(&mount, config))) {
			mount_table_free(table);
			table = NULL;
		}
	}
	endmntent(in);
	return table;
}

void
mount_table_free(struct mount_table *table)
{
	for (struct mount *mount = table->last, *earlier; mount != NULL; mount = earlier) {
		earlier = mount->earlier;
		free(mount->point);
		free(mount->source);
		free(mount);
	}
	free(table);
}

void
mount_table_read_links_with(struct mount_table *table,
			    ssize_t (*read_link)(const char *path, char *target, size_t size))
{
	table->read_link = read_link;
}

void
mount_table_keep_off(struct mount_table *table)
{
	table->keep_off = true;
}

/* A later mount hides earlier ones, but the root may be listed after those that lie on it. */
static const struct mount *
mount_of(const struct mount_table *table, const char *path)
{
	const struct mount *root = NULL;

	for (const struct mount *mount = table->last; mount != NULL; mount = mount->earlier) {
		size_t size = strlen(mount->point);

		if (size == 0 && root == NULL)
			root = mount;
		if (size > 0 && strncmp(path, mount->point, size) == 0 &&
		    (path[size] == '/' || path[size] == '\0'))
			return mount;
	}
	return root;
}

static bool
set_place(const struct mount_table *table, const char *path, const char *rest, struct place *place)
{
	const struct mount *mount = mount_of(table, path);

	return mount != NULL && mount->source != NULL &&
	       snprintf(place->below, PATH_MAX, "%s%s", path + strlen(mount->point), rest) <
		       PATH_MAX &&
	       snprintf(place->mount, PATH_MAX, "%s", mount->source) < PATH_MAX;
}

static ssize_t
target_of(const struct mount_table *table, const char *path, char target[PATH_MAX])
{
	const struct mount *mount = table->keep_off ? mount_of(table, path) : NULL;

	if (mount != NULL && mount->source != NULL)
		return -1;
	return (table->read_link != NULL ? table->read_link : readlink)(path, target, PATH_MAX);
}

/* Goes one name down or up. `path` has a slash before each name. */
static bool
step(char path[PATH_MAX], const char *name, size_t size)
{
	size_t used = strlen(path);

	if (size == 2 && strncmp(name, "..", 2) == 0) {
		if (used > 0)
			*strrchr(path, '/') = '\0';
		return true;
	}
	if (size == 0 || (size == 1 && name[0] == '.'))
		return true;
	return snprintf(path + used, PATH_MAX - used, "/%.*s", (int)size, name) <
	       (int)(PATH_MAX - used);
}

/* Moves names from `way` to `path`, and returns an errno or 0. */
static int
resolve(const struct mount_table *table, char way[PATH_MAX], char path[PATH_MAX],
	struct place *unfollowed)
{
	char target[PATH_MAX];
	int followed = 0;

	for (const char *rest = way; *rest != '\0';) {
		const char *name = rest + strspn(rest, "/");
		ssize_t size;

		rest = name + strcspn(name, "/");
		if (!step(path, name, (size_t)(rest - name)))
			return ENAMETOOLONG;
		if ((size = target_of(table, path, target)) <= 0)
			continue;
		if (++followed > MAX_LINKS_FOLLOWED)
			return ELOOP;
		if ((size_t)size + strlen(rest) >= PATH_MAX)
			return ENAMETOOLONG;
		if (unfollowed->mount[0] == '\0')
			set_place(table, path, rest, unfollowed);
		*(target[0] == '/' ? path : strrchr(path, '/')) = '\0';
		memmove(way + size, rest, strlen(rest) + 1);
		rest = memcpy(way, target, (size_t)size);
	}
	return 0;
}

const char *
place_find(const struct mount_table *table, const char *typed, struct place *place,
	   struct place *unfollowed)
{
	char way[PATH_MAX], path[PATH_MAX] = "";
	int error;

	place->mount[0] = place->below[0] = unfollowed->mount[0] = '\0';
	if (typed[0] == '\0')
		return "the path is empty";
	if (snprintf(way, sizeof(way), "%s", typed) >= (int)sizeof(way))
		return strerror(ENAMETOOLONG);
	if (strncmp(typed, LOCALHOST "/", strlen(LOCALHOST "/")) == 0) {
		snprintf(place->mount, PATH_MAX, "%s", typed + strlen(LOCALHOST));
		return NULL;
	}
	if (typed[0] != '/' && getcwd(path, sizeof(path)) == NULL)
		return "the current folder is gone; give the whole path";
	if (strcmp(path, "/") == 0)
		path[0] = '\0';
	if ((error = resolve(table, way, path, unfollowed)) != 0)
		return strerror(error);
	if (!set_place(table, path, "", place))
		return "not under a mount of nfsplusd; give such a path, or localhost:/EXPORT/PATH";
	return NULL;
}
