/*
 * Checks the options that mount.nfs would give a new mount of localhost. They come from our drop-in
 * and from the other nfsmount.conf files.
 */
#include "proxy/doctor/checks.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/cli/drop_in.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

#define MAX_FILE_SIZE 65536
#define MAX_LINE_SIZE 256

#define REGENERATE_FIX "run: nfsplus mount-config > %s/nfsplus.conf"

/* Copies a line in lower case, without its comment, blanks and quotes. */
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

/*
 * Returns the option that mount.nfs uses. A server's section overrides the global section, and
 * otherwise a later line overrides an earlier one.
 */
static const struct nfsmount_option *
effective_option(const struct nfsmount_conf *nfsmount, const char *key)
{
	const struct nfsmount_option *found = NULL;

	for (size_t i = 0; i < nfsmount->count; i++)
		if (strcmp(nfsmount->options[i].key, key) == 0 &&
		    (found == NULL || found->global || !nfsmount->options[i].global))
			found = &nfsmount->options[i];
	return found;
}

/*
 * Returns an option in a section for localhost with the key and value of `match`, or any such
 * option if `match` is NULL.
 */
static const struct nfsmount_option *
find_for_localhost(const struct nfsmount_conf *nfsmount, const struct nfsmount_option *match)
{
	for (size_t i = 0; i < nfsmount->count; i++) {
		const struct nfsmount_option *option = &nfsmount->options[i];

		if (!option->global &&
		    (match == NULL || (strcmp(option->key, match->key) == 0 &&
				       strcmp(option->value, match->value) == 0)))
			return option;
	}
	return NULL;
}

static void
evaluate_option(const struct nfsmount_conf *nfsmount, const struct nfsmount_option *wanted,
		struct findings *findings)
{
	const struct nfsmount_option *found = effective_option(nfsmount, wanted->key);
	const struct nfsmount_option *overridden = find_for_localhost(nfsmount, wanted);
	/* A different nconnect still works, so it is only a note. */
	enum finding_level level =
		strcmp(wanted->key, "nconnect") == 0 ? FINDING_NOTE : FINDING_PROBLEM;

	if (found == NULL)
		findings_add(findings, level, "it lacks %s=%s\n" REGENERATE_FIX, wanted->key,
			     wanted->value, ESCAPED(nfsmount->dir));
	else if (strcmp(found->value, wanted->value) == 0)
		return;
	else if (overridden != NULL)
		findings_add(findings, level,
			     "%s=%s is overridden by %s in %s\nremove that line from %s",
			     wanted->key, wanted->value, ESCAPED(found->value),
			     ESCAPED(found->file), ESCAPED(found->file));
	else
		findings_add(findings, level,
			     "%s has %s=%s, where the conf file needs %s\n" REGENERATE_FIX,
			     ESCAPED(found->file), wanted->key, ESCAPED(found->value),
			     wanted->value, ESCAPED(nfsmount->dir));
}

/*
 * Returns whether the installed drop-in must have this option. Under locks = local, Lock=False is
 * not needed if the daemon's file is included, as that file also gives nolock.
 */
static bool
is_needed(const struct nfsmount_conf *nfsmount, const struct nfsmount_conf *wanted,
	  const struct nfsmount_option *option)
{
	if (strcmp(option->key, "lock") == 0 && strcmp(option->value, "false") == 0)
		return find_for_localhost(nfsmount, effective_option(wanted, "include")) == NULL;
	return strcmp(option->key, "include") != 0;
}

static void
warn_if_set(const struct nfsmount_conf *nfsmount, const char *key, const char *value,
	    const char *effect, struct findings *findings)
{
	const struct nfsmount_option *found = effective_option(nfsmount, key);

	if (found != NULL && strcmp(found->value, value) == 0)
		findings_add(
			findings, FINDING_WARNING,
			"%s=%s in %s %s\nremove that line, or move it to the sections of other "
			"servers",
			key, value, ESCAPED(found->file), effect);
}

void
check_drop_in_evaluate(const struct nfsmount_conf *nfsmount, const struct config *config,
		       struct findings *findings)
{
	struct nfsmount_conf wanted = { 0 };
	char *text;

	findings_set_subject(findings, "drop-in", nfsmount->dir);
	if (nfsmount->unreadable[0] != '\0') {
		findings_add(findings, FINDING_SKIPPED, "%s cannot be read\nrun this as root",
			     ESCAPED(nfsmount->unreadable));
		return;
	}
	if (find_for_localhost(nfsmount, NULL) == NULL) {
		findings_add(
			findings, FINDING_WARNING,
			"there is none, so a mount without options depends on rpcbind, and has "
			"one connection\n" REGENERATE_FIX,
			ESCAPED(nfsmount->dir));
		return;
	}
	text = drop_in_format(config);
	check_drop_in_parse(&wanted, "", text);
	for (size_t i = 0; i < wanted.count; i++)
		if (is_needed(nfsmount, &wanted, &wanted.options[i]))
			evaluate_option(nfsmount, &wanted.options[i], findings);
	check_drop_in_clear(&wanted);
	free(text);
	warn_if_set(nfsmount, "soft", "true", "makes new mounts soft", findings);
	warn_if_set(nfsmount, "hard", "false", "makes new mounts soft", findings);
	warn_if_set(nfsmount, "ac", "false", "turns the kernel's attribute cache off", findings);
	if (!findings->subject_has_findings)
		findings_add(findings, FINDING_OK, "it fits the conf file");
}
