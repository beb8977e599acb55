#include "proxy/doctor/check_drop_in.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/memory.h"

#define MAX_FILE_SIZE 65536
#define MAX_LINE_SIZE 256

/* Leaves out the comment, blanks and quotes, and case, none of which matter here. */
static void
normalize_line(const char *line, char out[MAX_LINE_SIZE])
{
	size_t size = 0;

	for (; strchr("\n#;", *line) == NULL && size + 1 < MAX_LINE_SIZE; line++)
		if (!isspace((unsigned char)*line) && *line != '"')
			out[size++] = (char)tolower((unsigned char)*line);
	out[size] = '\0';
}

static void
add_option(struct nfsmount_conf *nfsmount, const char *file, bool global, const char *key,
	   const char *value)
{
	struct nfsmount_option *option;

	nfsmount->options =
		must(reallocarray(nfsmount->options, nfsmount->count + 1, sizeof(*option)));
	option = &nfsmount->options[nfsmount->count++];
	option->global = global;
	snprintf(option->key, sizeof(option->key), "%.*s", NFSMOUNT_WORD_SIZE - 1,
		 strcmp(key, "vers") == 0 ? "nfsvers" : key);
	snprintf(option->value, sizeof(option->value), "%.*s", NFSMOUNT_WORD_SIZE - 1, value);
	snprintf(option->file, sizeof(option->file), "%s", file);
}

void
check_drop_in_parse(struct nfsmount_conf *nfsmount, const char *file, const char *text)
{
	bool global = false, for_localhost = false;

	for (; *text != '\0'; text += strcspn(text, "\n"), text += *text == '\n') {
		char line[MAX_LINE_SIZE], *equals;

		normalize_line(text, line);
		if (line[0] == '[') {
			global = strcmp(line, "[nfsmount_global_options]") == 0;
			for_localhost = strcmp(line, "[serverlocalhost]") == 0;
		} else if ((global || for_localhost) && (equals = strchr(line, '=')) != NULL) {
			*equals = '\0';
			add_option(nfsmount, file, global, line, equals + 1);
		}
	}
}

static void
note_unreadable(struct nfsmount_conf *nfsmount, const char *path)
{
	if (errno != ENOENT && nfsmount->unreadable[0] == '\0')
		snprintf(nfsmount->unreadable, sizeof(nfsmount->unreadable), "%s", path);
}

static void
read_file(struct nfsmount_conf *nfsmount, const char *path)
{
	FILE *file = fopen(path, "re");
	char *text;

	if (file == NULL) {
		note_unreadable(nfsmount, path);
		return;
	}
	text = must(malloc(MAX_FILE_SIZE + 1));
	text[fread(text, 1, MAX_FILE_SIZE, file)] = '\0';
	check_drop_in_parse(nfsmount, path, text);
	free(text);
	fclose(file);
}

void
check_drop_in_gather(struct nfsmount_conf *nfsmount, const char *dir)
{
	const char *suffix = strrchr(dir, '.');
	char path[PATH_MAX];
	glob_t files;

	*nfsmount = (struct nfsmount_conf){ .dir = dir };
	if (suffix != NULL && strcmp(suffix, ".d") == 0) {
		snprintf(path, sizeof(path), "%.*s", (int)(suffix - dir), dir);
		read_file(nfsmount, path);
	}
	if (access(dir, R_OK | X_OK) != 0)
		note_unreadable(nfsmount, dir);
	snprintf(path, sizeof(path), "%s/*.conf", dir);
	if (glob(path, 0, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++)
		read_file(nfsmount, files.gl_pathv[i]);
	globfree(&files);
}

void
check_drop_in_clear(struct nfsmount_conf *nfsmount)
{
	free(nfsmount->options);
	*nfsmount = (struct nfsmount_conf){ 0 };
}
