#include "proxy/cli/place.h"

#include <errno.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/config/mounts.h"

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
		if (!add_mount(table, mount.mnt_dir, mount_source_if_ours(&mount, config))) {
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
		bool is_root = mount->point[0] == '\0';

		if (is_root && root == NULL)
			root = mount;
		if (!is_root && path_below(path, mount->point) != NULL)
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

struct search {
	const struct mount_table *table;
	struct place *unfollowed;
};

static ssize_t
target_of(void *context, const char *path, const char *rest, char target[PATH_MAX])
{
	const struct search *search = context;
	const struct mount_table *table = search->table;
	const struct mount *mount = table->keep_off ? mount_of(table, path) : NULL;
	ssize_t size;

	if (mount != NULL && mount->source != NULL)
		return -1;
	size = (table->read_link != NULL ? table->read_link : readlink)(path, target, PATH_MAX);
	if (size > 0 && search->unfollowed->mount[0] == '\0')
		set_place(table, path, rest, search->unfollowed);
	return size;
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
	error = path_resolve(path, way, target_of, &(struct search){ table, unfollowed });
	if (error != 0)
		return strerror(error);
	if (!set_place(table, path, "", place))
		return "not under a mount of nfsplusd; give such a path, or localhost:/EXPORT/PATH";
	return NULL;
}
