/*
 * Checks the automounter's entries for localhost. autofs takes such an entry for a local directory,
 * and tries a bind mount first. Only nobind prevents that; port= did so only in old versions. It
 * then pings the server itself, and asks rpcbind for the port unless the entry has port=, as it
 * does not read the drop-in. See modules/mount_nfs.c in autofs 5.1.
 */
#include "proxy/doctor/checks.h"

#include <string.h>

#include "proxy/lib/escape.h"

enum entry_fault {
	FAULT_NONE,
	FAULT_BINDS,
	FAULT_NO_PORT,
	FAULT_OTHER_PORT,
	FAULT_COUNT,
};

/* A path that no export can match is meant for a local directory, or for another server. */
static bool
may_be_ours(const struct autofs_entry *entry, const struct config *config)
{
	size_t fixed = strcspn(entry->path, "&$");

	for (size_t i = 0; entry->path[fixed] != '\0' && i < config->export_count; i++)
		if (strncmp(config->exports[i].name, entry->path, fixed) == 0)
			return true;
	return config->export_count == 0 || config_find_export(config, entry->path) != NULL;
}

static enum entry_fault
find_fault(const struct autofs_entry *entry, const struct config *config)
{
	if (!entry->nobind)
		return FAULT_BINDS;
	if (entry->port == 0)
		return FAULT_NO_PORT;
	return entry->port != config->port ? FAULT_OTHER_PORT : FAULT_NONE;
}

static void
report_fault(enum entry_fault fault, const struct autofs_entry *first, size_t count,
	     const struct config *config, struct findings *findings)
{
	struct errmsg which;

	if (count > 1)
		errmsg_set(&which, "each of %zu entries, the first on line %u,", count,
			   first->line);
	else
		errmsg_set(&which, "the entry %s on line %u", ESCAPED(first->key), first->line);
	if (fault == FAULT_BINDS)
		findings_add(findings, FINDING_PROBLEM,
			     "%s lacks nobind, so if this host has a directory %s, autofs "
			     "bind-mounts that in place of the NAS's\nadd the options "
			     "nobind,port=%u there, and reload autofs",
			     which.text, ESCAPED(first->path), config->port);
	else if (fault == FAULT_NO_PORT)
		findings_add(findings,
			     config->rpcbind == RPCBIND_NO ? FINDING_PROBLEM : FINDING_WARNING,
			     "%s lacks port=, so autofs mounts it only while rpcbind lists an NFS "
			     "server\nadd the option port=%u there, and reload autofs",
			     which.text, config->port);
	else
		findings_add(
			findings, FINDING_WARNING,
			"%s has a port on which the daemon does not listen\nunless it is meant "
			"for another server on this host, give it port=%u, and reload autofs",
			which.text, config->port);
}

/* A map may have thousands of entries, so it gets one finding for each kind of fault. */
static void
evaluate_map(const struct autofs_entry *entry, const struct autofs_entry *end,
	     const struct config *config, struct findings *findings)
{
	const struct autofs_entry *first[FAULT_COUNT] = { NULL };
	size_t counts[FAULT_COUNT] = { 0 };

	findings_set_subject(findings, "autofs", entry->map);
	for (; entry < end; entry++) {
		enum entry_fault fault = find_fault(entry, config);

		if (may_be_ours(entry, config) && counts[fault]++ == 0)
			first[fault] = entry;
	}
	for (enum entry_fault fault = FAULT_BINDS; fault < FAULT_COUNT; fault++)
		if (first[fault] != NULL)
			report_fault(fault, first[fault], counts[fault], config, findings);
	if (counts[FAULT_NONE] > 0 && !findings->subject_has_findings)
		findings_add(findings, FINDING_OK, "its entries for localhost reach the daemon");
}

void
check_autofs_evaluate(const struct autofs_maps *maps, const struct config *config,
		      struct findings *findings)
{
	for (size_t start = 0, end = 0; start < maps->count; start = end) {
		while (end < maps->count &&
		       strcmp(maps->entries[end].map, maps->entries[start].map) == 0)
			end++;
		evaluate_map(maps->entries + start, maps->entries + end, config, findings);
	}
	for (size_t i = 0; i < maps->unread_count; i++) {
		findings_set_subject(findings, "autofs", maps->unread[i]);
		findings_add(findings, FINDING_SKIPPED,
			     "it is not a map file that can be read\nsee that any entry for "
			     "localhost in it has the options nobind,port=%u",
			     config->port);
	}
}
