#include "proxy/doctor/presets.h"

#include <string.h>

#include "proxy/cli/drop_in.h"
#include "proxy/config/escape.h"

#define RENEW "run: nfsplus mount-config > %s/nfsplus.conf"

/* A server's section beats the global one, and then the later setting the earlier. */
static const struct preset *
in_effect(const struct presets *presets, const char *key)
{
	const struct preset *found = NULL;

	for (size_t i = 0; i < presets->count; i++)
		if (strcmp(presets->each[i].key, key) == 0 &&
		    (found == NULL || found->global || !presets->each[i].global))
			found = &presets->each[i];
	return found;
}

static const struct preset *
find_for_localhost(const struct presets *presets, const struct preset *like)
{
	for (size_t i = 0; i < presets->count; i++) {
		const struct preset *preset = &presets->each[i];

		if (!preset->global && (like == NULL || (strcmp(preset->key, like->key) == 0 &&
							 strcmp(preset->value, like->value) == 0)))
			return preset;
	}
	return NULL;
}

static void
judge_setting(const struct presets *presets, const struct preset *wanted, struct findings *findings)
{
	const struct preset *found = in_effect(presets, wanted->key);
	const struct preset *beaten = find_for_localhost(presets, wanted);
	/* Any number of connections works. */
	enum level level = strcmp(wanted->key, "nconnect") == 0 ? LEVEL_NOTE : LEVEL_PROBLEM;

	if (found == NULL)
		findings_add(findings, level, "it lacks %s=%s\n" RENEW, wanted->key, wanted->value,
			     ESCAPED(presets->folder));
	else if (strcmp(found->value, wanted->value) == 0)
		return;
	else if (beaten != NULL)
		findings_add(findings, level,
			     "%s=%s is overridden by %s in %s\nremove that line from %s",
			     wanted->key, wanted->value, ESCAPED(found->value),
			     ESCAPED(found->file), ESCAPED(found->file));
	else
		findings_add(findings, level, "%s has %s=%s, where the conf file needs %s\n" RENEW,
			     ESCAPED(found->file), wanted->key, ESCAPED(found->value),
			     wanted->value, ESCAPED(presets->folder));
}

/* Under locks = local, either Lock=False or the daemon's file, if it is included, gives nolock. */
static bool
is_needed(const struct presets *presets, const struct presets *wanted, const struct preset *setting)
{
	if (strcmp(setting->key, "lock") == 0 && strcmp(setting->value, "false") == 0)
		return find_for_localhost(presets, in_effect(wanted, "include")) == NULL;
	return strcmp(setting->key, "include") != 0;
}

static void
judge_harm(const struct presets *presets, const char *key, const char *value, const char *harm,
	   struct findings *findings)
{
	const struct preset *found = in_effect(presets, key);

	if (found != NULL && strcmp(found->value, value) == 0)
		findings_add(
			findings, LEVEL_WARNING,
			"%s=%s in %s %s\nremove that line, or move it to the sections of other "
			"servers",
			key, value, ESCAPED(found->file), harm);
}

void
presets_judge(const struct presets *presets, const struct config *config, struct findings *findings)
{
	char text[DROP_IN_SIZE];
	unsigned remarks = findings_remarks(findings);
	struct presets wanted = { 0 };

	findings_about(findings, "drop-in", presets->folder);
	if (presets->unreadable[0] != '\0') {
		findings_add(findings, LEVEL_SKIPPED, "%s cannot be read\nrun this as root",
			     ESCAPED(presets->unreadable));
		return;
	}
	if (find_for_localhost(presets, NULL) == NULL) {
		findings_add(
			findings, LEVEL_WARNING,
			"there is none, so a mount without options depends on rpcbind, and has "
			"one connection\n" RENEW,
			ESCAPED(presets->folder));
		return;
	}
	presets_parse(&wanted, "", drop_in_text(config, text));
	for (size_t i = 0; i < wanted.count; i++)
		if (is_needed(presets, &wanted, &wanted.each[i]))
			judge_setting(presets, &wanted.each[i], findings);
	presets_clear(&wanted);
	judge_harm(presets, "soft", "true", "makes new mounts soft", findings);
	judge_harm(presets, "hard", "false", "makes new mounts soft", findings);
	judge_harm(presets, "ac", "false", "turns the kernel's attribute cache off", findings);
	if (findings_remarks(findings) == remarks)
		findings_add(findings, LEVEL_OK, "it fits the conf file");
}
