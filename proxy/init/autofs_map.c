#include "proxy/init/autofs_map.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/doctor/autofs_maps.h"
#include "proxy/init/mount_options.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

#define MASTER_PREFIX "/etc/auto.master.d/nfsplus"
#define MAP_PREFIX "/etc/auto.nfsplus"
#define BLANKS " \t\r\n"

/*
 * Without nobind, autofs would bind a local directory that has the same path. The other options
 * override those of the master map, which may be meant for the NAS.
 */
#define OPTIONS_AFTER_VERSION "proto=tcp,port=%u,nobind,hard"
#define ENTRY_OPTIONS "-fstype=nfs,vers=3," OPTIONS_AFTER_VERSION

/* Returns the end of the entry that begins at `start`. A backslash continues a line. */
static size_t
entry_end(const char *text, size_t start)
{
	size_t end = start;

	while (text[end] != '\0' && text[end] != '\n')
		end += text[end] == '\\' && text[end + 1] == '\n' ? 2 : 1;
	return end + (text[end] == '\n');
}

/*
 * Takes the words after an entry's key. Returns NULL unless they are options and one location, so
 * multi-mounts and replicated servers are left alone.
 */
static struct direct_mount *
add_entry(struct mount_target *target, char *words)
{
	char *options = must(calloc(1, strlen(target->master_options) + strlen(words) + 2));
	char *end = stpcpy(options, target->master_options), *word, *type;
	struct direct_mount *mount = NULL;

	while ((word = strtok_r(NULL, BLANKS, &words)) != NULL && word[0] == '-')
		end = stpcpy(stpcpy(end, end > options ? "," : ""), word + 1);
	type = mount_options_get(options, "fstype");
	if (word != NULL && strcspn(word, ",(&$") >= strcspn(word, "/") &&
	    strpbrk(word, "\"\\") == NULL &&
	    ((words += strspn(words, BLANKS))[0] == '\0' || words[0] == '#') &&
	    (type == NULL || strcmp(type, "nfs") == 0 || strcmp(type, "nfs4") == 0))
		mount = mount_target_add(target, word, options);
	free(type);
	free(options);
	return mount;
}

static void
read_entry(struct mount_target *target, bool direct, const char *text, size_t start, size_t end)
{
	char *entry = must(strndup(text + start, end - start)), *words, *key;
	struct direct_mount *mount;

	for (char *joint = entry; (joint = strstr(joint, "\\\n")) != NULL;)
		joint[0] = ' ';
	key = strtok_r(entry, BLANKS, &words);
	if (key != NULL && key[0] != '#' && (!direct || strcmp(key, target->dir) == 0)) {
		if ((mount = add_entry(target, words)) != NULL) {
			mount->key = must(strdup(key));
			mount->start = start;
			mount->end = end;
		} else {
			target->unread_keys = must(reallocarray(
				target->unread_keys, target->unread_count + 1, sizeof(char *)));
			target->unread_keys[target->unread_count++] = must(strdup(key));
		}
	}
	free(entry);
}

/*
 * Returns the options for a mount point, or else for the direct `map`; NULL if neither is listed.
 */
static char *
find_master_options(const char *dir, const char *map)
{
	struct autofs_maps maps;
	char *options = NULL;

	autofs_maps_read(&maps, "/etc");
	for (size_t i = 0; i < maps.listing_count && options == NULL; i++) {
		const struct autofs_listing *listing = &maps.listings[i];

		if (strcmp(listing->point, dir) == 0 ||
		    (strcmp(listing->point, "/-") == 0 && strcmp(listing->map, map) == 0))
			options = mount_options_select(listing->options, false);
	}
	autofs_maps_clear(&maps);
	return options;
}

bool
autofs_map_is_listed(const char *dir)
{
	char *options = find_master_options(dir, "");
	bool listed = options != NULL;

	free(options);
	return listed;
}

bool
autofs_map_read(struct mount_target *target, const struct mntent *autofs, struct file_change *map,
		struct errmsg *errmsg)
{
	const char *name = autofs->mnt_fsname;
	bool direct = mount_options_have(autofs->mnt_opts, "direct");
	char path[PATH_MAX];

	/* autofs looks for a map without a path in /etc, if nsswitch.conf has "files". */
	snprintf(path, sizeof(path), "%s%s", name[0] == '/' ? "" : "/etc/", name);
	if (access(path, F_OK) != 0 || access(path, X_OK) == 0) {
		errmsg_set(errmsg,
			   "its autofs map %s is not a plain file; give NAS:/PATH and another "
			   "directory, and copy the entries that are printed",
			   ESCAPED(name));
		return false;
	}
	if (!file_change_open(map, path, errmsg))
		return false;
	if ((target->master_options = find_master_options(target->dir, path)) == NULL)
		target->master_options = must(strdup(""));
	if (strncmp(target->master_options, "v4", 2) == 0 ||
	    strstr(target->master_options, ",v4") != NULL) {
		errmsg_set(errmsg, "no entry can override v4 in its line of the master map; write "
				   "that as vers=4");
		return false;
	}
	for (size_t start = 0, end; map->old_text[start] != '\0'; start = end) {
		end = entry_end(map->old_text, start);
		read_entry(target, direct, map->old_text, start, end);
	}
	if (target->count == 0)
		errmsg_set(errmsg,
			   "its autofs map %s has no entry that is one NFS mount of one server",
			   ESCAPED(path));
	return target->count > 0;
}

/*
 * An entry overrides only the master map's options of the same name, and two versions are an error.
 */
static void
add_overrides(const char *master_options, unsigned port, struct file_change *map)
{
	const char *version =
		mount_options_have(master_options, "nfsvers") ? "nfsvers=3," : "vers=3,";

	file_change_add(map, "-fstype=nfs,%s" OPTIONS_AFTER_VERSION,
			mount_options_have(master_options, "v3") ? "" : version, port);
	if (mount_options_have(master_options, "mountport"))
		file_change_add(map, ",mountport=%u", port);
	if (mount_options_have(master_options, "sec"))
		file_change_add(map, ",sec=sys");
	if (mount_options_have(master_options, "xprtsec"))
		file_change_add(map, ",xprtsec=none");
}

void
autofs_map_edit(const struct mount_target *target, unsigned port, struct file_change *map)
{
	size_t position = 0;

	for (size_t i = 0; i < target->count; i++) {
		const struct direct_mount *mount = &target->mounts[i];
		char *kept;

		if (mount->new_path == NULL)
			continue;
		kept = mount_options_select(mount->options, true);
		direct_mount_comment_out(mount, map, &position);
		file_change_add(map, "%s ", mount->key);
		add_overrides(target->master_options, port, map);
		file_change_add(map, "%s%s localhost:%s\n", kept[0] != '\0' ? "," : "", kept,
				mount->new_path);
		free(kept);
	}
	fputs(map->old_text + position, map->text_stream);
}

bool
autofs_map_is_plain_path(const char *path)
{
	return path[strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				 "0123456789/._-+")] == '\0';
}

/* An export, and the directory that holds it. Both are "" or begin with a slash. */
struct tree_entry {
	const char *path; /* relative to autofs_tree.nas_path */
	char *parent;
};

static bool
lies_below(const char *path, const char *dir)
{
	const char *rest = path_below(path, dir);

	return rest != NULL && *rest != '\0';
}

/* Leaves out the exports below another, as those are reached through it. */
static size_t
list_entries(const struct autofs_tree *tree, struct tree_entry *entries, size_t *skipped)
{
	size_t count = 0;

	*skipped = 0;
	for (size_t i = 0; i < tree->export_count; i++) {
		const char *path = path_below(tree->exports[i], tree->nas_path) - 1;
		bool covered = false;

		for (size_t j = count; j > 0 && !covered; j--)
			covered = path_below(path, entries[j - 1].path) != NULL;
		if (covered)
			continue;
		entries[count] = (struct tree_entry){
			path, must(strndup(path, (size_t)(strrchr(path, '/') - path)))
		};
		if (autofs_map_is_plain_path(entries[count].parent)) {
			count++;
		} else {
			free(entries[count].parent);
			++*skipped;
		}
	}
	return count;
}

/* Finds the parents that hold no other parent. Returns 0 if there are too many. */
static size_t
list_wildcards(const struct tree_entry *entries, size_t count,
	       const char *dirs[AUTOFS_MAX_WILDCARDS])
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++) {
		const char *parent = entries[i].parent;
		bool wanted = true;

		for (size_t j = 0; j < found && wanted; j++)
			wanted = strcmp(dirs[j], parent) != 0;
		for (size_t j = 0; j < count && wanted; j++)
			wanted = !lies_below(entries[j].parent, parent);
		if (wanted && found == AUTOFS_MAX_WILDCARDS)
			return 0;
		if (wanted)
			dirs[found++] = parent;
	}
	return found;
}

/* If the last line ends in a backslash, an empty line keeps it from swallowing a new entry. */
static void
keep_old_entries(struct file_change *file)
{
	size_t end = strlen(file->old_text);

	file_change_keep_old_text(file);
	end -= end > 0 && file->old_text[end - 1] == '\n';
	if (end > 0 && file->old_text[end - 1] == '\\')
		fputc('\n', file->text_stream);
}

/*
 * Opens the file that is named by `prefix`, `dir`, `below` and `suffix`. In `dir` and `below`, each
 * slash becomes a dash, and each dash is doubled.
 */
static bool
open_new_file(struct file_change *file, const char *prefix, const char *dir, const char *below,
	      const char *suffix, struct errmsg *errmsg)
{
	const char *parts[] = { dir, below };
	char *path = NULL;
	size_t size;
	FILE *out = must(open_memstream(&path, &size));
	bool opened;

	fputs(prefix, out);
	for (size_t i = 0; i < 2; i++)
		for (const char *c = parts[i]; *c != '\0'; c++)
			fprintf(out, "%s%c", *c == '-' ? "-" : "", *c == '/' ? '-' : *c);
	fputs(suffix, out);
	fclose(out);
	opened = file_change_open(file, path, errmsg);
	if (opened)
		keep_old_entries(file);
	free(path);
	return opened;
}

/* Returns whether no line of the old file has the key that `dir` and `below` make together. */
static bool
lacks_key(const struct file_change *file, const char *dir, const char *below)
{
	size_t dir_size = strlen(dir), size = dir_size + strlen(below);

	for (const char *line = file->old_text; *line != '\0'; line += entry_end(line, 0))
		if (strcspn(line, BLANKS) == size && strncmp(line, dir, dir_size) == 0 &&
		    strncmp(line + dir_size, below, size - dir_size) == 0)
			return false;
	return true;
}

static bool
add_maps(const struct autofs_tree *tree, const struct tree_entry *entries, size_t count,
	 struct file_change files[AUTOFS_MAX_FILES], size_t *skipped, struct errmsg *errmsg)
{
	const char *name = strcmp(tree->name, "/") != 0 ? tree->name : "",
		   *dirs[AUTOFS_MAX_WILDCARDS];
	struct file_change *direct = &files[AUTOFS_MAX_WILDCARDS], *master = direct + 1;
	size_t dir_count = list_wildcards(entries, count, dirs);

	if (!open_new_file(master, MASTER_PREFIX, tree->dir, "", ".autofs", errmsg) ||
	    !open_new_file(direct, MAP_PREFIX, tree->dir, "", ".direct", errmsg))
		return false;
	for (size_t i = 0; i < dir_count; i++) {
		if (!open_new_file(&files[i], MAP_PREFIX, tree->dir, dirs[i], "", errmsg))
			return false;
		if (lacks_key(&files[i], "*", ""))
			file_change_add(&files[i], "* " ENTRY_OPTIONS " localhost:%s%s/&\n",
					tree->port, name, dirs[i]);
		if (lacks_key(master, tree->dir, dirs[i]))
			file_change_add(master, "%s%s %s\n", tree->dir, dirs[i], files[i].path);
	}
	for (size_t i = 0; i < count; i++) {
		bool has_wildcard = false;

		for (size_t j = 0; j < dir_count; j++)
			has_wildcard = has_wildcard || strcmp(dirs[j], entries[i].parent) == 0;
		if (!has_wildcard && !autofs_map_is_plain_path(entries[i].path))
			++*skipped;
		else if (!has_wildcard && lacks_key(direct, tree->dir, entries[i].path))
			file_change_add(direct, "%s%s " ENTRY_OPTIONS " localhost:%s%s\n",
					tree->dir, entries[i].path, tree->port, name,
					entries[i].path);
	}
	if (ftell(direct->added_stream) > 0 && lacks_key(master, "/-", ""))
		file_change_add(master, "/- %s\n", direct->path);
	return true;
}

bool
autofs_map_create(const struct autofs_tree *tree, struct file_change files[AUTOFS_MAX_FILES],
		  size_t *skipped, struct errmsg *errmsg)
{
	struct tree_entry *entries = must(calloc(tree->export_count, sizeof(*entries)));
	size_t count = list_entries(tree, entries, skipped);
	bool ok = add_maps(tree, entries, count, files, skipped, errmsg);

	for (size_t i = 0; i < count; i++)
		free(entries[i].parent);
	free(entries);
	return ok;
}
