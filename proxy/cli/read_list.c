#include "proxy/cli/read_list.h"

#include <dirent.h>
#include <errno.h>
#include <pwd.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/queue.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

#define PATH_TEXT_SIZE ESCAPE_SIZE(PATH_MAX)

/* The names form a tree, so that the rename of a directory moves all below it. */
struct list_node {
	const char *name; /* escaped; comes first, so that a pointer to a name serves as a key */
	struct list_node *parent;
	void *children; /* a tree of tsearch() */
	SLIST_ENTRY(list_node) entry;
	bool removed; /* it is no longer among its parent's children */
	bool listed;
};

struct list_file {
	json_int_t key;         /* comes first, for the same reason */
	struct list_node *node; /* NULL while its name is unknown */
	STAILQ_ENTRY(list_file) entry;
	bool was_read;
};

/* This is a file of which only the directory was known when it was read. */
struct unnamed_file {
	struct list_node *dir;
	uint64_t fileid;
	uid_t reader;
	struct list_file *file;
};

struct read_list {
	struct list_node root;
	SLIST_HEAD(, list_node) nodes;
	void *files; /* a tree of tsearch() */
	STAILQ_HEAD(, list_file) reads;
	struct unnamed_file *unnamed;
	size_t unnamed_count, unnamed_capacity;
};

struct read_list *
read_list_new(void)
{
	struct read_list *list = NEW(struct read_list);

	STAILQ_INIT(&list->reads);
	return list;
}

static void
free_nothing(void *node)
{
	(void)node;
}

void
read_list_free(struct read_list *list)
{
	for (struct list_node *node = SLIST_FIRST(&list->nodes), *next; node != NULL; node = next) {
		next = SLIST_NEXT(node, entry);
		tdestroy(node->children, free_nothing);
		free((char *)node->name);
		free(node);
	}
	tdestroy(list->root.children, free_nothing);
	tdestroy(list->files, free);
	free(list->unnamed);
	free(list);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int
compare_keys(const void *a, const void *b)
{
	json_int_t first = *(const json_int_t *)a, second = *(const json_int_t *)b;

	return (first > second) - (first < second);
}

static struct list_node *
find_child(const struct list_node *dir, const char *name)
{
	struct list_node **found = tfind(&name, &dir->children, compare_names);

	return found != NULL ? *found : NULL;
}

/* `dir` must have no child of that name. */
static void
attach(struct list_node *node, struct list_node *dir, const char *name)
{
	char *copy = must(strdup(name));

	free((char *)node->name);
	node->name = copy;
	node->parent = dir;
	node->removed = false;
	must(tsearch(node, &dir->children, compare_names));
}

static void
detach(struct list_node *node)
{
	tdelete(node, &node->parent->children, compare_names);
	node->removed = true;
}

static struct list_node *
add_child(struct read_list *list, struct list_node *dir, const char *name)
{
	struct list_node *node = find_child(dir, name);

	if (node == NULL) {
		node = NEW(struct list_node);
		SLIST_INSERT_HEAD(&list->nodes, node, entry);
		attach(node, dir, name);
	}
	return node;
}

static struct list_node *
add_path(struct read_list *list, const char *path)
{
	char *copy = must(strdup(path)), *rest;
	struct list_node *node = &list->root;

	for (char *name = strtok_r(copy, "/", &rest); name != NULL;
	     name = strtok_r(NULL, "/", &rest))
		node = add_child(list, node, name);
	free(copy);
	return node;
}

/* Returns the node's escaped path, which lies in `text`, or NULL if it is too long. */
static const char *
format_path(const struct list_node *node, char text[PATH_TEXT_SIZE])
{
	char *start = text + PATH_TEXT_SIZE - 1;

	for (*start = '\0'; node->parent != NULL; node = node->parent) {
		size_t size = strlen(node->name);

		if (size >= (size_t)(start - text))
			return NULL;
		start = memcpy(start - size, node->name, size);
		*--start = '/';
	}
	return start;
}

static struct list_file *
add_file(struct read_list *list, json_int_t key)
{
	struct list_file **found = tfind(&key, &list->files, compare_keys), *file;

	if (found != NULL)
		return *found;
	file = NEW(struct list_file);
	file->key = key;
	must(tsearch(file, &list->files, compare_keys));
	return file;
}

/* A file with several links keeps the name by which it was read, for as long as that exists. */
static void
add_name(struct read_list *list, json_int_t key, const char *path)
{
	struct list_file *file = add_file(list, key);
	struct list_node *node = add_path(list, path);

	if (!file->was_read || file->node == NULL || file->node->removed)
		file->node = node;
}

static void
add_read(struct read_list *list, const json_t *record)
{
	const char *dir, *name;
	json_int_t key, fileid, uid;
	struct list_file *file;
	json_t *dir_json, *name_json;

	if (json_unpack((json_t *)record, "[s, I, o, o, I, I]", &name, &key, &dir_json, &name_json,
			&fileid, &uid) != 0 ||
	    (file = add_file(list, key))->was_read)
		return;
	file->was_read = true;
	STAILQ_INSERT_TAIL(&list->reads, file, entry);
	if (file->node != NULL || (dir = json_string_value(dir_json)) == NULL)
		return;
	if ((name = json_string_value(name_json)) != NULL) {
		file->node = add_child(list, add_path(list, dir), name);
		return;
	}
	if (list->unnamed_count == list->unnamed_capacity) {
		list->unnamed_capacity = 2 * list->unnamed_capacity + 1;
		list->unnamed = must(reallocarray(list->unnamed, list->unnamed_capacity,
						  sizeof(*list->unnamed)));
	}
	list->unnamed[list->unnamed_count++] =
		(struct unnamed_file){ add_path(list, dir), (uint64_t)fileid, (uid_t)uid, file };
}

/* Renames `from`, or removes it if `to` is NULL. */
static void
move_name(struct read_list *list, const char *from, const char *to)
{
	struct list_node *node = add_path(list, from), *replaced;

	if (node->parent == NULL)
		return;
	detach(node);
	if (to == NULL || (replaced = add_path(list, to))->parent == NULL)
		return;
	/* The daemon may have reported calls before the RENAME by the directory's new path. */
	if (replaced->children != NULL && node->children == NULL)
		return;
	detach(replaced);
	attach(node, replaced->parent, replaced->name);
}

void
read_list_add(struct read_list *list, const json_t *records)
{
	const json_t *record;
	size_t i;

	json_array_foreach(records, i, record) {
		const char *kind = json_string_value(json_array_get(record, 0));
		const json_t *first = json_array_get(record, 1);
		const char *second = json_string_value(json_array_get(record, 2));

		if (kind == NULL)
			continue;
		if (strcmp(kind, "read") == 0)
			add_read(list, record);
		else if (strcmp(kind, "name") == 0 && second != NULL)
			add_name(list, json_integer_value(first), second);
		else if (strcmp(kind, "move") == 0 && json_is_string(first))
			move_name(list, json_string_value(first), second);
	}
}

/* Root may be squashed, so after EACCES this tries again as the user who has read a file there. */
static DIR *
open_dir_as(const char *path, uid_t reader)
{
	DIR *dir = opendir(path);
	const struct passwd *account;

	if (dir != NULL || errno != EACCES)
		return dir;
	if ((account = getpwuid(reader)) != NULL)
		setfsgid(account->pw_gid);
	setfsuid(reader);
	dir = opendir(path);
	setfsuid(geteuid());
	setfsgid(getegid());
	return dir;
}

static DIR *
open_dir_on_mount(const struct unnamed_file *unnamed, const struct path_mapper *mapper)
{
	char text[PATH_TEXT_SIZE], path[PATH_MAX], local[PATH_MAX];
	const char *escaped = format_path(unnamed->dir, text), *below;
	DIR *dir = NULL;

	if (escaped == NULL || !escape_undo(path, sizeof(path), escaped))
		return NULL;
	for (const struct mapper_mount *mount = mapper->last_mount; mount != NULL && dir == NULL;
	     mount = mount->previous)
		if (mount->source != NULL && (below = path_below(path, mount->source)) != NULL &&
		    snprintf(local, sizeof(local), "%s/%s", mount->point, below) < PATH_MAX)
			dir = open_dir_as(local, unnamed->reader);
	return dir;
}

static int
compare_unnamed(const void *a, const void *b)
{
	const struct unnamed_file *first = a, *second = b;

	if (first->dir != second->dir)
		return (uintptr_t)first->dir > (uintptr_t)second->dir ? 1 : -1;
	return (first->fileid > second->fileid) - (first->fileid < second->fileid);
}

/* `files` are sorted, and all in one directory. */
static void
find_names_in_dir(struct read_list *list, const struct unnamed_file *files, size_t count,
		  const struct path_mapper *mapper)
{
	DIR *dir = open_dir_on_mount(files, mapper);
	const struct dirent *entry;
	char name[ESCAPE_SIZE(NAME_MAX)];

	if (dir == NULL)
		return;
	while ((entry = readdir(dir)) != NULL) {
		const struct unnamed_file wanted = { .dir = files->dir, .fileid = entry->d_ino };
		const struct unnamed_file *found =
			bsearch(&wanted, files, count, sizeof(wanted), compare_unnamed);

		if (found != NULL && found->file->node == NULL)
			found->file->node = add_child(
				list, files->dir, escape_string(name, sizeof(name), entry->d_name));
	}
	closedir(dir);
}

void
read_list_find_names(struct read_list *list, const struct path_mapper *mapper)
{
	struct unnamed_file *files = list->unnamed;
	size_t count = 0;

	for (size_t i = 0; i < list->unnamed_count; i++)
		if (files[i].file->node == NULL)
			files[count++] = files[i];
	list->unnamed_count = count;
	if (count == 0)
		return;
	qsort(files, count, sizeof(*files), compare_unnamed);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && files[end].dir == files[first].dir)
			end++;
		find_names_in_dir(list, files + first, end - first, mapper);
	}
}

/* If another file has taken the name of one that was read, the next run will read that one. */
struct read_list_counts
read_list_write(struct read_list *list, const char *filter, FILE *out)
{
	struct read_list_counts counts = { 0 };
	char text[PATH_TEXT_SIZE];
	struct list_file *file;

	STAILQ_FOREACH(file, &list->reads, entry)
	{
		struct list_node *node = file->node;
		const char *path = node != NULL ? format_path(node, text) : NULL;

		if (path == NULL) {
			counts.unknown++;
		} else if (path_below(path, filter) == NULL) {
			continue;
		} else if (node->removed && (node = find_child(node->parent, node->name)) == NULL) {
			counts.removed++;
		} else if (!node->listed) {
			node->listed = true;
			counts.listed++;
			fprintf(out, "%s" PATH_MAPPER_LOCALHOST "%s\n",
				strchr(path, '\\') != NULL ? "\\" : "", path);
		}
	}
	return counts;
}
