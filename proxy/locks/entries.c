#include "proxy/locks/entries.h"

#include <string.h>

#include "nfs/wire.h"
#include "proxy/front/portmap.h"

#define LOCKD_OWN_VERSION 3

struct survey {
	uint16_t nfs_port;
	bool nfs_server;
	struct lockd_ports lockd, version_4;
};

static void
note_port(struct lockd_ports *ports, const struct mapping *mapping)
{
	bool ipv6 = strchr(mapping->netid, '6') != NULL;

	if (strncmp(mapping->netid, "tcp", 3) == 0)
		ports->tcp[ipv6] = mapping->port;
	else if (strncmp(mapping->netid, "udp", 3) == 0)
		ports->udp[ipv6] = mapping->port;
}

static void
note_entry(void *context, const struct mapping *mapping)
{
	struct survey *survey = context;

	if (mapping->program == NFS_PROGRAM && mapping->port != survey->nfs_port)
		survey->nfs_server = true;
	else if (mapping->program == NLM_PROGRAM && mapping->version == NLM_V4)
		note_port(&survey->version_4, mapping);
	else if (mapping->program == NLM_PROGRAM && mapping->version == LOCKD_OWN_VERSION)
		note_port(&survey->lockd, mapping);
}

/* A port of 0 only removes the entry. */
static bool
replace(bool ipv6, uint16_t port)
{
	struct mapping mapping = { NLM_PROGRAM, NLM_V4, ipv6 ? "tcp6" : "tcp",
				   ipv6 ? "::" : "0.0.0.0", port };

	portmap_unset(&mapping);
	return port == 0 || portmap_set(&mapping);
}

static void
give_back(const struct survey *survey, uint16_t our_port)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		if (survey->version_4.tcp[ipv6] == our_port)
			replace(ipv6, survey->lockd.tcp[ipv6]);
}

enum standing
entries_take(struct our_ports ours, struct entries_memory *memory)
{
	struct survey survey = { .nfs_port = ours.nfs };

	if (!portmap_each(note_entry, &survey))
		return STANDING_NO_RPCBIND;
	/* An rpcbind that has restarted may have forgotten a lockd that still runs. */
	if (survey.lockd.tcp[0] != 0)
		memory->lockd = survey.lockd;
	if (survey.nfs_server) {
		give_back(&survey, ours.nlm);
		return STANDING_NFS_SERVER;
	}
	for (int ipv6 = 0; ipv6 <= ours.ipv6; ipv6++) {
		uint16_t listed = survey.version_4.tcp[ipv6];
		/* lockd may be starting, and its mount would fail if we took the entry first. */
		bool just_cleared = listed == 0 && memory->was_listed[ipv6];

		memory->was_listed[ipv6] = !just_cleared;
		if (listed == ours.nlm || just_cleared)
			continue;
		if (listed != 0 && listed != survey.lockd.tcp[ipv6])
			return STANDING_LOCK_MANAGER;
		if (!replace(ipv6, ours.nlm) && !ipv6)
			return STANDING_REFUSED;
	}
	return STANDING_HELD;
}

void
entries_give_back(struct our_ports ours)
{
	struct survey survey = { .nfs_port = ours.nfs };

	if (portmap_each(note_entry, &survey))
		give_back(&survey, ours.nlm);
}

const char *
standing_trouble(enum standing standing)
{
	static const char *const texts[] = {
		[STANDING_NO_RPCBIND] =
			"rpcbind is not running, so the kernel cannot find our lock "
			"manager; start rpcbind",
		[STANDING_REFUSED] =
			"rpcbind refuses to list our lock manager; run nfsplusd as root",
		[STANDING_NFS_SERVER] =
			"this host is itself an NFS server, whose clients need the one entry that "
			"rpcbind has for a lock manager; stop that server, or set locks = local",
		[STANDING_LOCK_MANAGER] =
			"rpcbind lists another program as the lock manager; stop that, or if it is "
			"gone, run: rpcinfo -d nlockmgr 4",
	};

	return texts[standing];
}
