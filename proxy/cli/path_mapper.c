#include "proxy/cli/path_mapper.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/config/mount_entry.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"

static void
add_mount(struct path_mapper *mapper, const char *point, const char *source)
{
	struct mapper_mount *mount = NEW(struct mapper_mount);

	mount->previous = mapper->last_mount;
	mount->point = must(strdup(strcmp(point, "/") == 0 ? "" : point));
	mount->source = source != NULL ? must(strdup(source)) : NULL;
	mapper->last_mount = mount;
}

struct path_mapper *
path_mapper_new(const char *file, const struct config *config)
{
	struct path_mapper *mapper = NEW(struct path_mapper);
	const struct mntent *mount;
	struct mount_table table;

	mapper->read_link = readlink;
	if (!mount_table_open(&table, file))
		return mapper;
	while ((mount = mount_table_next(&table)) != NULL)
		add_mount(mapper, mount->mnt_dir, mount_entry_source_if_ours(mount, config));
	mount_table_close(&table);
	return mapper;
}

void
path_mapper_free(struct path_mapper *mapper)
{
	for (struct mapper_mount *mount = mapper->last_mount, *previous; mount != NULL;
	     mount = previous) {
		previous = mount->previous;
		free(mount->point);
		free(mount->source);
		free(mount);
	}
	free(mapper);
}

/*
 * Returns the mount that contains `path`. A later mount hides earlier ones, except that the root
 * may be listed after the mounts on top of it.
 */
static const struct mapper_mount *
find_mount(const struct path_mapper *mapper, const char *path)
{
	const struct mapper_mount *root = NULL;

	for (const struct mapper_mount *mount = mapper->last_mount; mount != NULL;
	     mount = mount->previous) {
		bool is_root = mount->point[0] == '\0';

		if (is_root && root == NULL)
			root = mount;
		if (!is_root && path_below(path, mount->point) != NULL)
			return mount;
	}
	return root;
}

static bool
set_mapped_path(const struct path_mapper *mapper, const char *path, const char *rest,
		struct mapped_path *mapped)
{
	const struct mapper_mount *mount = find_mount(mapper, path);

	return mount != NULL && mount->source != NULL &&
	       snprintf(mapped->below, PATH_MAX, "%s%s", path + strlen(mount->point), rest) <
		       PATH_MAX &&
	       snprintf(mapped->mount, PATH_MAX, "%s", mount->source) < PATH_MAX;
}

struct symlink_context {
	const struct path_mapper *mapper;
	struct mapped_path *unfollowed;
};

/* This path_link_reader also records the first link on one of our mounts in `unfollowed`. */
static ssize_t
read_symlink(void *context, const char *path, const char *rest, char target[PATH_MAX])
{
	const struct symlink_context *lookup = context;
	const struct path_mapper *mapper = lookup->mapper;
	const struct mapper_mount *mount =
		mapper->skip_own_mounts ? find_mount(mapper, path) : NULL;
	ssize_t size;

	if (mount != NULL && mount->source != NULL)
		return -1;
	size = mapper->read_link(path, target, PATH_MAX);
	if (size > 0 && lookup->unfollowed->mount[0] == '\0')
		set_mapped_path(mapper, path, rest, lookup->unfollowed);
	return size;
}

const char *
path_mapper_map(const struct path_mapper *mapper, const char *typed, struct mapped_path *mapped,
		struct mapped_path *unfollowed)
{
	char remaining[PATH_MAX], path[PATH_MAX] = "";
	int error;

	mapped->mount[0] = mapped->below[0] = unfollowed->mount[0] = '\0';
	if (typed[0] == '\0')
		return "the path is empty";
	if (snprintf(remaining, sizeof(remaining), "%s", typed) >= (int)sizeof(remaining))
		return strerror(ENAMETOOLONG);
	if (strncmp(typed, PATH_MAPPER_LOCALHOST "/", strlen(PATH_MAPPER_LOCALHOST "/")) == 0) {
		snprintf(mapped->mount, PATH_MAX, "%s", typed + strlen(PATH_MAPPER_LOCALHOST));
		return NULL;
	}
	if (typed[0] != '/' && getcwd(path, sizeof(path)) == NULL)
		return "the current directory is gone; give the whole path";
	if (strcmp(path, "/") == 0)
		path[0] = '\0';
	error = path_resolve(path, remaining, read_symlink,
			     &(struct symlink_context){ mapper, unfollowed });
	if (error != 0)
		return strerror(error);
	if (set_mapped_path(mapper, path, "", mapped))
		return NULL;
	if (unfollowed->mount[0] != '\0')
		return "a symbolic link leads out of the mounts of nfsplusd";
	if (typed[0] != '/')
		return "not under a mount of nfsplusd; give such a path, or /EXPORT/PATH";
	snprintf(mapped->mount, PATH_MAX, "%s", typed);
	mapped->below[0] = '\0';
	return NULL;
}
