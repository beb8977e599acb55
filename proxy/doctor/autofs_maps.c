#include "proxy/doctor/autofs_maps.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "proxy/lib/memory.h"

#define BLANKS " \t\r\n"
#define MAX_WORDS 256
#define MAX_DEPTH 8 /* of included maps and submounts */

/* The options that matter here. */
struct autofs_options {
	bool nobind;
	long port;
	const char *fstype; /* or NULL; it is followed by a comma or the end */
};

/* What a line of the master map, or a submount, says about its map. */
struct autofs_mount {
	bool nobind; /* this holds even if an entry's options replace the map's */
	struct autofs_options options;
	char *const *words; /* of the master map's line, for its -D options; ends with NULL */
};

struct autofs_line {
	const char *file;
	unsigned number;
	char *words[MAX_WORDS + 1]; /* ends with NULL */
};

struct autofs_reader {
	struct autofs_maps *maps;
	const char *dir;
	char master[PATH_MAX];
	bool append_options, in_other_section;

	char **points; /* the mount points of the master map so far */
	size_t point_count;
	bool direct_nobind; /* of the first direct map, which decides for all */

	const char *open_files[MAX_DEPTH];
	size_t depth;
};

typedef void line_handler(struct autofs_reader *reader, const struct autofs_line *line,
			  const struct autofs_mount *mount);

/* Returns the rest of `text` if it begins with `prefix`, or else NULL. */
static const char *
after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Returns whether `word` is the first item of a list that commas separate. */
static bool
is_first_item(const char *list, const char *word)
{
	const char *rest = after(list, word);

	return rest != NULL && (*rest == '\0' || *rest == ',');
}

/* Adds a copy of `string` to a list, and returns true, unless it is there already. */
static bool
add_unique(char ***list, size_t *count, const char *string)
{
	for (size_t i = 0; i < *count; i++)
		if (strcmp((*list)[i], string) == 0)
			return false;
	*list = must(reallocarray(*list, *count + 1, sizeof(char *)));
	(*list)[(*count)++] = must(strdup(string));
	return true;
}

static void
free_strings(char **list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(list[i]);
	free(list);
}

/* Returns the next line, joined with those that continue it, or NULL. The caller frees it. */
static char *
read_line(FILE *file, unsigned *lines_read)
{
	char *text = NULL;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));
	int c;

	while ((c = getc(file)) != EOF && c != '\n') {
		if (c == '\\' && (c = getc(file)) == '\n') {
			++*lines_read;
			c = ' ';
		}
		if (c != '"' && c != EOF)
			putc(c, out);
	}
	++*lines_read;
	fclose(out);
	if (c != EOF || size > 0)
		return text;
	free(text);
	return NULL;
}

static bool
is_open(const struct autofs_reader *reader, const char *path)
{
	for (size_t i = 0; i < reader->depth; i++)
		if (strcmp(reader->open_files[i], path) == 0)
			return true;
	return false;
}

/*
 * Returns false, with errno set, if `path` is no plain file that can be read. A file that includes
 * its own name, as the distributions' master maps do, means the map of that name in NIS or LDAP.
 */
static bool
read_file(struct autofs_reader *reader, const char *path, line_handler *handle,
	  const struct autofs_mount *mount)
{
	struct autofs_line line = { .file = path, .number = 1 };
	unsigned lines_read = 0;
	struct stat status;
	FILE *file;

	errno = ENOENT;
	if (is_open(reader, path) || reader->depth == MAX_DEPTH || stat(path, &status) != 0 ||
	    !S_ISREG(status.st_mode) || (file = fopen(path, "re")) == NULL)
		return false;
	reader->open_files[reader->depth++] = path;
	for (char *text; (text = read_line(file, &lines_read)) != NULL;
	     line.number = lines_read + 1) {
		char *rest, *word = strtok_r(text, BLANKS, &rest);
		size_t count = 0;

		for (; word != NULL && *word != '#' && count < MAX_WORDS;
		     word = strtok_r(NULL, BLANKS, &rest))
			line.words[count++] = word;
		line.words[count] = NULL;
		if (count > 0)
			handle(reader, &line, mount);
		free(text);
	}
	reader->depth--;
	fclose(file);
	return true;
}

/* Finds the file of a map that is named "[TYPE[,FORMAT]:]NAME". Returns false for another type. */
static bool
find_file(const struct autofs_reader *reader, const char *map, char path[PATH_MAX])
{
	const char *name = after(map, "file:");

	if (name == NULL && (name = after(map, "file,sun:")) == NULL)
		name = map;
	if (name[0] != '/' && strchr(name, ':') != NULL)
		return false;
	return snprintf(path, PATH_MAX, "%s%s%s", name[0] == '/' ? "" : reader->dir,
			name[0] == '/' ? "" : "/", name) < PATH_MAX;
}

static void
add_options(struct autofs_options *options, const char *list)
{
	for (list += *list == '-'; *list != '\0';
	     list += strcspn(list, ","), list += *list == ',') {
		const char *value;

		if (is_first_item(list, "nobind") || is_first_item(list, "nosymlink"))
			options->nobind = true;
		else if ((value = after(list, "port=")) != NULL)
			options->port = strtol(value, NULL, 10);
		else if ((value = after(list, "fstype=")) != NULL)
			options->fstype = value;
	}
}

/* Takes the options at `words`, on top of or in place of *options. Returns the word after them. */
static char *const *
take_options(const struct autofs_reader *reader, char *const *words, struct autofs_options *options)
{
	if (*words != NULL && **words == '-' && !reader->append_options)
		*options = (struct autofs_options){ 0 };
	for (; *words != NULL && **words == '-'; words++)
		add_options(options, *words);
	return words;
}

/* Replaces "&" by the key, and a variable by its value from a -D option. */
static const char *
expand_host(const char *host, const char *key, const struct autofs_mount *mount)
{
	const char *name = host + strspn(host, "${");
	size_t size = strcspn(name, "}");

	for (char *const *word = mount->words; host[0] == '$' && *word != NULL; word++) {
		const char *definition = after(*word, "-D");

		if (definition != NULL && strncmp(definition, name, size) == 0 &&
		    definition[size] == '=')
			return definition + size + 1;
	}
	return strcmp(host, "&") == 0 ? key : host;
}

/* `hosts` is a list such as "a(1),b(2)", and is overwritten. */
static bool
has_localhost(char *hosts, const char *key, const struct autofs_mount *mount)
{
	for (char *host; (host = strsep(&hosts, ",")) != NULL;) {
		const char *name = expand_host(strsep(&host, "("), key, mount);

		if (strcasecmp(name, "localhost") == 0 || after(name, "localhost.") != NULL ||
		    strcmp(name, "127.0.0.1") == 0 || strcmp(name, "[::1]") == 0)
			return true;
	}
	return false;
}

static void read_map(struct autofs_reader *reader, const char *map,
		     const struct autofs_mount *mount);

static void
add_location(struct autofs_reader *reader, const struct autofs_line *line,
	     const struct autofs_mount *mount, struct autofs_options options, char *location)
{
	struct autofs_maps *maps = reader->maps;
	char *colon = strrchr(location, ':');
	bool nobind = mount->nobind || options.nobind;

	if (options.fstype != NULL && is_first_item(options.fstype, "autofs")) {
		options.fstype = NULL;
		read_map(reader, location + (location[0] == ':'),
			 &(struct autofs_mount){ nobind, options, mount->words });
		return;
	}
	if (colon == NULL || (options.fstype != NULL && !is_first_item(options.fstype, "nfs")))
		return;
	if (strstr(location, ":/") != NULL)
		colon = strstr(location, ":/");
	*colon = '\0';
	if (!has_localhost(location, line->words[0], mount))
		return;
	maps->entries = must(reallocarray(maps->entries, maps->count + 1, sizeof(*maps->entries)));
	maps->entries[maps->count++] = (struct autofs_entry){ .map = must(strdup(line->file)),
							      .line = line->number,
							      .key = must(strdup(line->words[0])),
							      .path = must(strdup(colon + 1)),
							      .nobind = nobind,
							      .port = options.port };
}

/* An entry is "KEY [-OPTIONS] LOCATION...", or has several "/OFFSET [-OPTIONS] LOCATION...". */
static void
handle_entry(struct autofs_reader *reader, const struct autofs_line *line,
	     const struct autofs_mount *mount)
{
	struct autofs_options of_entry = mount->options, options;
	char *const *word = take_options(reader, line->words + 1, &of_entry);

	if (line->words[0][0] == '+') {
		read_map(reader, line->words[0] + 1, mount);
		return;
	}
	for (options = of_entry; *word != NULL;) {
		if (**word == '/' && word[1] != NULL) {
			options = of_entry;
			word = take_options(reader, word + 1, &options);
		} else {
			add_location(reader, line, mount, options, *word++);
		}
	}
}

static void
read_map(struct autofs_reader *reader, const char *map, const struct autofs_mount *mount)
{
	char path[PATH_MAX];
	struct stat status;
	bool is_file = find_file(reader, map, path) && stat(path, &status) == 0 &&
		       (status.st_mode & S_IXUSR) == 0;

	if (!(is_file && read_file(reader, path, handle_entry, mount)) && !mount->nobind)
		add_unique(&reader->maps->unread, &reader->maps->unread_count, map);
}

static line_handler handle_master_line;

static void
read_master(struct autofs_reader *reader, const char *map)
{
	const char *dir = after(map, "dir:");
	char path[PATH_MAX];
	glob_t files;

	if (dir == NULL) {
		if (!find_file(reader, map, path) ||
		    (!read_file(reader, path, handle_master_line, NULL) && errno != ENOENT))
			add_unique(&reader->maps->unread, &reader->maps->unread_count, map);
		return;
	}
	snprintf(path, sizeof(path), "%s/*.autofs", dir);
	if (glob(path, 0, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++)
		read_master(reader, files.gl_pathv[i]);
	globfree(&files);
}

/* `words` are the map's options, and end at NULL or "--". */
static void
add_listing(struct autofs_reader *reader, const char *point, const char *map, char *const *words)
{
	struct autofs_maps *maps = reader->maps;
	char path[PATH_MAX], *options = NULL;
	size_t size;
	FILE *out = must(open_memstream(&options, &size));

	for (; *words != NULL && strcmp(*words, "--") != 0; words++)
		fprintf(out, "%s,", *words + (**words == '-'));
	fclose(out);
	maps->listings = must(
		reallocarray(maps->listings, maps->listing_count + 1, sizeof(*maps->listings)));
	maps->listings[maps->listing_count++] =
		(struct autofs_listing){ must(strdup(point)),
					 must(strdup(find_file(reader, map, path) ? path : map)),
					 options };
}

/* A line is "POINT MAP [OPTIONS]", in which "--" may add further maps with their own options. */
static void
handle_master_line(struct autofs_reader *reader, const struct autofs_line *line,
		   const struct autofs_mount *unused)
{
	char *point = line->words[0], *const *word = line->words + 1;
	struct autofs_options all = { 0 };
	bool is_first;

	(void)unused;
	if (point[0] == '+') {
		read_master(reader, point + 1);
		return;
	}
	if (*word == NULL)
		return;
	if (point[strlen(point) - 1] == '/')
		point[strlen(point) - 1] = '\0';
	for (char *const *option = word + 1; *option != NULL; option++)
		add_options(&all, *option);
	is_first = add_unique(&reader->points, &reader->point_count, point);
	if (strcmp(point, "/-") == 0 && is_first)
		reader->direct_nobind = all.nobind;
	else if (strcmp(point, "/-") == 0)
		all.nobind = reader->direct_nobind;
	else if (!is_first)
		return;
	while (*word != NULL) {
		struct autofs_mount mount = { .nobind = all.nobind, .words = line->words };
		const char *map = after(*word, "multi:") != NULL ? after(*word, "multi:") : *word;

		add_listing(reader, point, map, word + 1);
		while (*++word != NULL && strcmp(*word, "--") != 0)
			add_options(&mount.options, *word);
		word += *word != NULL;
		mount.options.nobind = false;
		if (map[0] != '-') /* -hosts and -null have no entries */
			read_map(reader, map, &mount);
	}
}

/*
 * Takes a line "KEY = VALUE" of autofs.conf, or of the older file that overrides it. Debian and
 * Ubuntu have that in /etc/default, and Enterprise Linux in /etc/sysconfig.
 */
static void
handle_setting(struct autofs_reader *reader, const struct autofs_line *line,
	       const struct autofs_mount *unused)
{
	char text[PATH_MAX] = "", *value = text;
	const char *key;

	(void)unused;
	for (char *const *word = line->words; *word != NULL; word++)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s", *word);
	key = strsep(&value, "=");
	if (key[0] == '[')
		reader->in_other_section = strcasecmp(key, "[autofs]") != 0;
	if (value == NULL || reader->in_other_section)
		return;
	if (strcasecmp(key, "master_map_name") == 0)
		snprintf(reader->master, sizeof(reader->master), "%s", value);
	else if (strcasecmp(key, "append_options") == 0)
		reader->append_options = strcasecmp(value, "no") != 0 && strcmp(value, "0") != 0;
}

void
autofs_maps_read(struct autofs_maps *maps, const char *dir)
{
	static const char *const settings[] = { "autofs.conf", "default/autofs",
						"sysconfig/autofs" };
	struct autofs_reader reader = {
		.maps = maps, .dir = dir, .master = "auto.master", .append_options = true
	};
	char path[PATH_MAX];

	*maps = (struct autofs_maps){ 0 };
	for (size_t i = 0; i < sizeof(settings) / sizeof(settings[0]); i++) {
		reader.in_other_section = false;
		if (find_file(&reader, settings[i], path))
			read_file(&reader, path, handle_setting, NULL);
	}
	read_master(&reader, reader.master);
	free_strings(reader.points, reader.point_count);
}

void
autofs_maps_clear(struct autofs_maps *maps)
{
	for (size_t i = 0; i < maps->count; i++) {
		free(maps->entries[i].map);
		free(maps->entries[i].key);
		free(maps->entries[i].path);
	}
	free(maps->entries);
	for (size_t i = 0; i < maps->listing_count; i++) {
		free(maps->listings[i].point);
		free(maps->listings[i].map);
		free(maps->listings[i].options);
	}
	free(maps->listings);
	free_strings(maps->unread, maps->unread_count);
	*maps = (struct autofs_maps){ 0 };
}
