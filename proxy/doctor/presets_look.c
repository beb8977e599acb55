#include "proxy/doctor/presets.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/memory.h"

#define MAX_FILE 65536
#define MAX_LINE 256

/* Leaves out the comment, blanks and quotes, and case, none of which matter here. */
static void
squeeze(const char *line, char out[MAX_LINE])
{
	size_t size = 0;

	for (; strchr("\n#;", *line) == NULL && size + 1 < MAX_LINE; line++)
		if (!isspace((unsigned char)*line) && *line != '"')
			out[size++] = (char)tolower((unsigned char)*line);
	out[size] = '\0';
}

static void
add(struct presets *presets, const char *file, bool global, const char *key, const char *value)
{
	struct preset *preset;

	presets->each = must(reallocarray(presets->each, presets->count + 1, sizeof(*preset)));
	preset = &presets->each[presets->count++];
	preset->global = global;
	snprintf(preset->key, sizeof(preset->key), "%.*s", PRESET_WORD_SIZE - 1,
		 strcmp(key, "vers") == 0 ? "nfsvers" : key);
	snprintf(preset->value, sizeof(preset->value), "%.*s", PRESET_WORD_SIZE - 1, value);
	snprintf(preset->file, sizeof(preset->file), "%s", file);
}

void
presets_parse(struct presets *presets, const char *file, const char *text)
{
	bool global = false, ours = false;

	for (; *text != '\0'; text += strcspn(text, "\n"), text += *text == '\n') {
		char line[MAX_LINE], *equals;

		squeeze(text, line);
		if (line[0] == '[') {
			global = strcmp(line, "[nfsmount_global_options]") == 0;
			ours = strcmp(line, "[serverlocalhost]") == 0;
		} else if ((global || ours) && (equals = strchr(line, '=')) != NULL) {
			*equals = '\0';
			add(presets, file, global, line, equals + 1);
		}
	}
}

static void
note_failure(struct presets *presets, const char *path)
{
	if (errno != ENOENT && presets->unreadable[0] == '\0')
		snprintf(presets->unreadable, sizeof(presets->unreadable), "%s", path);
}

static void
read_file(struct presets *presets, const char *path)
{
	FILE *file = fopen(path, "re");
	char *text;

	if (file == NULL) {
		note_failure(presets, path);
		return;
	}
	text = must(malloc(MAX_FILE + 1));
	text[fread(text, 1, MAX_FILE, file)] = '\0';
	presets_parse(presets, path, text);
	free(text);
	fclose(file);
}

void
presets_look(struct presets *presets, const char *folder)
{
	const char *suffix = strrchr(folder, '.');
	char path[PATH_MAX];
	glob_t files;

	*presets = (struct presets){ .folder = folder };
	if (suffix != NULL && strcmp(suffix, ".d") == 0) {
		snprintf(path, sizeof(path), "%.*s", (int)(suffix - folder), folder);
		read_file(presets, path);
	}
	if (access(folder, R_OK | X_OK) != 0)
		note_failure(presets, folder);
	snprintf(path, sizeof(path), "%s/*.conf", folder);
	if (glob(path, 0, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++)
		read_file(presets, files.gl_pathv[i]);
	globfree(&files);
}

void
presets_clear(struct presets *presets)
{
	free(presets->each);
	*presets = (struct presets){ 0 };
}
