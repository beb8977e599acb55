#include "proxy/doctor/check_drop_in.h"

#include <string.h>

#include "proxy/cli/drop_in.h"
#include "proxy/lib/escape.h"

#define REGENERATE_FIX "run: nfsplus mount-config > %s/nfsplus.conf"

/* A server's section beats the global one, and then the later setting the earlier. */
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
	/* Any number of connections works. */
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

/* Under locks = local, either Lock=False or the daemon's file, if it is included, gives nolock. */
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
	char text[DROP_IN_SIZE];
	unsigned not_ok_before = findings_count_not_ok(findings);
	struct nfsmount_conf wanted = { 0 };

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
	check_drop_in_parse(&wanted, "", drop_in_format(config, text));
	for (size_t i = 0; i < wanted.count; i++)
		if (is_needed(nfsmount, &wanted, &wanted.options[i]))
			evaluate_option(nfsmount, &wanted.options[i], findings);
	check_drop_in_clear(&wanted);
	warn_if_set(nfsmount, "soft", "true", "makes new mounts soft", findings);
	warn_if_set(nfsmount, "hard", "false", "makes new mounts soft", findings);
	warn_if_set(nfsmount, "ac", "false", "turns the kernel's attribute cache off", findings);
	if (findings_count_not_ok(findings) == not_ok_before)
		findings_add(findings, FINDING_OK, "it fits the conf file");
}
