#include "proxy/init/direct_mount.h"

#include <dirent.h>
#include <errno.h>
#include <fstab.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/init/autofs_map.h"
#include "proxy/init/mount_options.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"

struct direct_mount *
mount_target_add(struct mount_target *target, const char *source, const char *options)
{
	const char *colon = strstr(source, ":/");
	struct direct_mount *mount;
	size_t brackets;

	if (colon == NULL || colon == source)
		return NULL;
	brackets = source[0] == '[' && colon[-1] == ']';
	target->mounts = must(reallocarray(target->mounts, target->count + 1, sizeof(*mount)));
	mount = &target->mounts[target->count++];
	*mount = (struct direct_mount){
		.host = must(strndup(source + brackets, (size_t)(colon - source) - 2 * brackets)),
		.path = must(strdup(colon + 1)),
		.options = must(strdup(options)),
		.is_version_4 =
			strstr(options, "vers=4") != NULL || strstr(options, "fstype=nfs4") != NULL,
	};
	if (strstr(mount->path, "/..") == NULL)
		path_normalize(mount->path + 1);
	return mount;
}

bool
direct_mount_is_of_daemon(const struct direct_mount *mount)
{
	return strcasecmp(mount->host, "localhost") == 0 || strcmp(mount->host, "127.0.0.1") == 0 ||
	       strcmp(mount->host, "::1") == 0;
}

static bool
is_nfs(const struct mntent *entry)
{
	return strcmp(entry->mnt_type, "nfs") == 0 || strcmp(entry->mnt_type, "nfs4") == 0;
}

static struct direct_mount *
add_entry(struct mount_target *target, const struct mntent *entry, const char *where,
	  struct errmsg *errmsg)
{
	struct direct_mount *mount =
		is_nfs(entry) ? mount_target_add(target, entry->mnt_fsname, entry->mnt_opts) : NULL;

	if (mount == NULL)
		errmsg_set(errmsg, "%s has %s of the type %s there, which is not an NFS mount",
			   where, ESCAPED(entry->mnt_fsname), ESCAPED(entry->mnt_type));
	else if (strcmp(entry->mnt_type, "nfs4") == 0)
		mount->is_version_4 = true;
	return mount;
}

static bool
is_nfs_or_autofs(const struct mntent *entry)
{
	return is_nfs(entry) || strcmp(entry->mnt_type, "autofs") == 0;
}

/* Returns whether a system call on `path` could hang, or mount something. */
static bool
is_on_nfs(const char *path)
{
	const struct mntent *entry;
	struct mount_table table;
	bool on_nfs = false;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return false;
	while ((entry = mount_table_next(&table)) != NULL)
		on_nfs |= is_nfs_or_autofs(entry) && path_below(path, entry->mnt_dir) != NULL;
	mount_table_close(&table);
	return on_nfs;
}

/* Stops at a mount point. The rest of the path is taken as written. */
static ssize_t
read_local_link(void *context, const char *path, const char *rest, char target[PATH_MAX])
{
	(void)context, (void)rest;
	if (!is_on_nfs(path))
		return readlink(path, target, PATH_MAX);
	errno = EINVAL;
	return -1;
}

/* Returns the absolute path without symbolic links, which the caller frees, or NULL with errno. */
static char *
resolve_dir(const char *dir)
{
	char path[PATH_MAX] = "", input[PATH_MAX];

	if (snprintf(input, sizeof(input), "%s", dir) >= (int)sizeof(input)) {
		errno = ENAMETOOLONG;
		return NULL;
	}
	if (dir[0] != '/' && getcwd(path, sizeof(path)) == NULL)
		return NULL;
	if (strcmp(path, "/") == 0)
		path[0] = '\0';
	if ((errno = path_resolve(path, input, read_local_link, NULL)) != 0)
		return NULL;
	return must(strdup(path[0] != '\0' ? path : "/"));
}

static bool
is_for_dir(const struct mntent *entry, const char *dir)
{
	char *resolved = entry->mnt_dir[0] == '/' ? resolve_dir(entry->mnt_dir) : NULL;
	bool same = resolved != NULL && strcmp(resolved, dir) == 0;

	free(resolved);
	return same;
}

static bool
read_fstab_line(struct mount_target *target, char *text, size_t start, size_t end,
		struct errmsg *errmsg)
{
	size_t size = strcspn(text + start, "\n");
	const struct mntent *entry;
	struct direct_mount *mount;
	FILE *line;

	size -= size > 0 && text[start + size - 1] == '\r';
	if (size == 0)
		return true;
	line = must(fmemopen(text + start, size, "r"));
	entry = getmntent(line);
	fclose(line);
	if (entry == NULL || !is_for_dir(entry, target->dir))
		return true;
	if (target->count > 0) {
		errmsg_set(errmsg, _PATH_FSTAB " has two lines for it; remove one");
		return false;
	}
	if ((mount = add_entry(target, entry, _PATH_FSTAB, errmsg)) == NULL)
		return false;
	target->kind = MOUNT_TARGET_FSTAB;
	mount->start = start;
	mount->end = end;
	return true;
}

static bool
read_fstab(struct mount_target *target, struct file_change *fstab, struct errmsg *errmsg)
{
	if (!file_change_open(fstab, _PATH_FSTAB, errmsg))
		return false;
	for (size_t start = 0, end; fstab->old_text[start] != '\0'; start = end) {
		end = start + strcspn(fstab->old_text + start, "\n");
		end += fstab->old_text[end] == '\n';
		if (!read_fstab_line(target, fstab->old_text, start, end, errmsg))
			return false;
	}
	return true;
}

/* Uses the first entry for the directory, as autofs puts its mounts on top of its own. */
static bool
read_mount_table(struct mount_target *target, struct file_change *file, struct errmsg *errmsg)
{
	const struct mntent *entry;
	struct mount_table table;
	bool ok = true;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH)) {
		errmsg_set(errmsg, "cannot read " MOUNT_TABLE_PATH ": %m");
		return false;
	}
	while (ok && target->kind == MOUNT_TARGET_UNUSED &&
	       (entry = mount_table_next(&table)) != NULL) {
		const char *rest = path_below(target->dir, entry->mnt_dir);
		bool autofs = strcmp(entry->mnt_type, "autofs") == 0;

		if (rest != NULL && *rest != '\0' && autofs) {
			errmsg_set(errmsg,
				   "it lies below the autofs mount point %s; give that instead",
				   ESCAPED(entry->mnt_dir));
			ok = false;
		} else if (rest != NULL && *rest == '\0' && autofs) {
			target->kind = MOUNT_TARGET_AUTOFS;
			file_change_clear(file);
			ok = autofs_map_read(target, entry, file, errmsg);
		} else if (rest != NULL && *rest == '\0') {
			target->kind = MOUNT_TARGET_MOUNTED;
			ok = add_entry(target, entry, "the mount table", errmsg) != NULL;
		}
	}
	mount_table_close(&table);
	return ok;
}

/* A line that names no version gets NFSv4 if the NAS has it, which only the mount table shows. */
static void
find_version_in_use(struct mount_target *target)
{
	const struct mntent *entry;
	struct mount_table table;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return;
	while ((entry = mount_table_next(&table)) != NULL)
		if (strcmp(entry->mnt_type, "nfs4") == 0 &&
		    path_below(entry->mnt_dir, target->dir) != NULL)
			for (size_t i = 0; i < target->count; i++)
				target->mounts[i].is_version_4 = true;
	mount_table_close(&table);
}

static bool
hides_no_mount(const char *dir, struct errmsg *errmsg)
{
	const struct mntent *entry;
	struct mount_table table;
	bool hides = false;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return true;
	while (!hides && (entry = mount_table_next(&table)) != NULL) {
		hides = !is_nfs_or_autofs(entry) && path_below(entry->mnt_dir, dir) != NULL;
		if (hides)
			errmsg_set(errmsg, "a mount there would hide the one on %s",
				   ESCAPED(entry->mnt_dir));
	}
	mount_table_close(&table);
	return !hides;
}

/* Checks that a new mount can go on the directory, which need not exist. */
static bool
check_unused_dir(struct mount_target *target, struct errmsg *errmsg)
{
	const struct dirent *entry;
	DIR *dir;

	if (autofs_map_is_listed(target->dir)) {
		errmsg_set(errmsg, "autofs's master map lists it; start autofs, and try again");
		return false;
	}
	if (!hides_no_mount(target->dir, errmsg))
		return false;
	if (is_on_nfs(target->dir))
		return true;
	if ((dir = opendir(target->dir)) == NULL) {
		if (errno != ENOTDIR)
			return true;
		errmsg_set(errmsg, "it is not a directory");
		return false;
	}
	while (!target->hides_files && (entry = readdir(dir)) != NULL)
		target->hides_files =
			strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
	closedir(dir);
	return true;
}

bool
mount_target_find(struct mount_target *target, const char *dir, struct file_change *file,
		  struct errmsg *errmsg)
{
	*target = (struct mount_target){ .dir = resolve_dir(dir) };
	if (target->dir == NULL) {
		errmsg_set(errmsg, "%m");
		return false;
	}
	if (!read_fstab(target, file, errmsg) ||
	    (target->kind != MOUNT_TARGET_FSTAB && !read_mount_table(target, file, errmsg)))
		return false;
	find_version_in_use(target);
	return target->kind != MOUNT_TARGET_UNUSED || check_unused_dir(target, errmsg);
}

void
mount_target_clear(struct mount_target *target)
{
	for (size_t i = 0; i < target->count; i++) {
		struct direct_mount *mount = &target->mounts[i];

		free(mount->host);
		free(mount->path);
		free(mount->options);
		free(mount->key);
		free(mount->new_path);
	}
	free(target->mounts);
	for (size_t i = 0; i < target->unread_count; i++)
		free(target->unread_keys[i]);
	free(target->unread_keys);
	free(target->master_options);
	free(target->dir);
}

void
direct_mount_comment_out(const struct direct_mount *mount, struct file_change *file,
			 size_t *position)
{
	const char *text = file->old_text;

	fwrite(text + *position, 1, mount->start - *position, file->text_stream);
	for (size_t at = mount->start, length; at < mount->end; at += length + 1) {
		size_t kept = length = strcspn(text + at, "\n");

		/* In a map, a comment that ended in a backslash would swallow the next line. */
		while (kept > 0 && text[at + kept - 1] == '\\')
			kept--;
		fprintf(file->text_stream, "# Before NFS+: %.*s\n", (int)kept, text + at);
	}
	*position = mount->end;
}

/* addmntent() knows how to escape blanks. */
static void
add_fstab_line(struct file_change *fstab, const char *dir, const char *path, const char *options)
{
	char source[sizeof("localhost:") + PATH_MAX], *line = NULL;
	struct mntent entry = { source, (char *)dir, "nfs", mount_options_select(options, true), 0,
				0 };
	char *kept = entry.mnt_opts;
	size_t size;
	FILE *stream = must(open_memstream(&line, &size));

	snprintf(source, sizeof(source), "localhost:%s", path);
	if (kept[0] == '\0')
		entry.mnt_opts = "defaults";
	if (addmntent(stream, &entry) != 0 || fclose(stream) != 0)
		must(NULL);
	file_change_add(fstab, "%s", line);
	free(line);
	free(kept);
}

void
mount_target_edit_fstab(const struct mount_target *target, const char *new_path,
			struct file_change *fstab)
{
	size_t position = 0;

	if (target->kind == MOUNT_TARGET_FSTAB)
		direct_mount_comment_out(&target->mounts[0], fstab, &position);
	else
		file_change_keep_old_text(fstab);
	add_fstab_line(fstab, target->dir, new_path,
		       target->count > 0 ? target->mounts[0].options : "");
	if (target->kind == MOUNT_TARGET_FSTAB)
		fputs(fstab->old_text + position, fstab->text_stream);
}
