#include "proxy/locks/entries.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "nfs/wire.h"
#include "proxy/config/address.h"
#include "proxy/front/portmap.h"
#include "proxy/locks/volumes.h"

#define LOCKD_OWN_VERSION 3

struct survey {
	uint16_t nfs_port;
	bool nfs_server;
	uint16_t other_daemon; /* the port of an NFS server on loopback alone, or 0 */
	struct lockd_ports lockd, version_4;
	struct lockd_ports roots; /* those of `version_4` that root has set */
};

static void
note_port(struct lockd_ports *ports, const struct portmap_entry *mapping)
{
	bool ipv6 = strchr(mapping->netid, '6') != NULL;

	if (strncmp(mapping->netid, "tcp", 3) == 0)
		ports->tcp[ipv6] = mapping->port;
	else if (strncmp(mapping->netid, "udp", 3) == 0)
		ports->udp[ipv6] = mapping->port;
}

static void
note_nfs_server(struct survey *survey, const struct portmap_entry *mapping)
{
	if (strcmp(mapping->host, "127.0.0.1") == 0 || strcmp(mapping->host, "::1") == 0)
		survey->other_daemon = mapping->port;
	else
		survey->nfs_server = true;
}

/* Another user's entry is no rival, or any user could turn the host's locks off, or receive them.
 */
static void
note_entry(void *context, const struct portmap_entry *mapping)
{
	struct survey *survey = context;

	if (mapping->program == NLM_PROGRAM && mapping->version == NLM_V4)
		note_port(&survey->version_4, mapping);
	if (!mapping->owned_by_root)
		return;
	if (mapping->program == NFS_PROGRAM && mapping->port != survey->nfs_port)
		note_nfs_server(survey, mapping);
	else if (mapping->program == NLM_PROGRAM && mapping->version == NLM_V4)
		note_port(&survey->roots, mapping);
	else if (mapping->program == NLM_PROGRAM && mapping->version == LOCKD_OWN_VERSION)
		note_port(&survey->lockd, mapping);
}

/* A port of 0 only removes the entry. */
static bool
replace(bool ipv6, uint16_t port)
{
	struct portmap_entry mapping = { .program = NLM_PROGRAM,
					 .version = NLM_V4,
					 .netid = ipv6 ? "tcp6" : "tcp",
					 .host = ipv6 ? "::" : "0.0.0.0",
					 .port = port };

	portmap_unset(&mapping);
	return port == 0 || portmap_set(&mapping);
}

static void
give_back(const struct survey *survey, uint16_t our_port)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		if (our_port != 0 && survey->version_4.tcp[ipv6] == our_port)
			replace(ipv6, survey->lockd.tcp[ipv6]);
}

/* A program that was killed leaves its entries behind. */
static bool
is_listening(bool ipv6, uint16_t port)
{
	union address address = address_of_loopback(ipv6, port);
	bool refused;
	int fd;

	fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return true;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 1, 0 }, sizeof(struct timeval));
	refused = connect(fd, &address.any, address_size(&address)) != 0 && errno == ECONNREFUSED;
	close(fd);
	return !refused;
}

/* Returns STANDING_HELD if nobody has a better claim to the entries. */
static enum standing
find_rival(const struct survey *survey, struct our_ports ours)
{
	if (survey->nfs_server)
		return STANDING_NFS_SERVER;
	if (survey->other_daemon != 0 && is_listening(false, survey->other_daemon))
		return STANDING_OTHER_DAEMON;
	for (int ipv6 = 0; ipv6 <= ours.ipv6; ipv6++) {
		uint16_t listed = survey->roots.tcp[ipv6];

		if (listed != 0 && listed != ours.nlm && listed != survey->lockd.tcp[ipv6] &&
		    is_listening(ipv6, listed))
			return STANDING_LOCK_MANAGER;
	}
	return STANDING_HELD;
}

/*
 * lockd clears its entries as it starts, and its mount fails if we set one before it does. So an
 * entry that has gone is left alone for one look, and after that for as long as nothing is mounted.
 */
static bool
take_entry(const struct survey *survey, bool ipv6, struct our_ports ours, bool *lockd_may_start)
{
	uint16_t listed = survey->version_4.tcp[ipv6];

	if (listed == 0 && *lockd_may_start) {
		*lockd_may_start = volumes_of_port(ours.nfs) == VOLUMES_NONE;
		return true;
	}
	if (listed != ours.nlm && !replace(ipv6, ours.nlm))
		return false;
	*lockd_may_start = true;
	return true;
}

enum standing
entries_take(struct our_ports ours, struct entries_memory *memory)
{
	struct survey survey = { .nfs_port = ours.nfs };
	enum standing standing;

	if (!portmap_for_each(note_entry, &survey)) {
		memory->lockd_may_start[0] = memory->lockd_may_start[1] = true;
		return STANDING_NO_RPCBIND;
	}
	/* An rpcbind that has restarted may have forgotten a lockd that still runs. */
	if (survey.lockd.tcp[0] != 0)
		memory->lockd = survey.lockd;
	if ((standing = find_rival(&survey, ours)) != STANDING_HELD) {
		give_back(&survey, ours.nlm);
		return standing;
	}
	if (ours.nlm == 0)
		return STANDING_NO_PORT;
	for (int ipv6 = 0; ipv6 <= ours.ipv6; ipv6++)
		if (!take_entry(&survey, ipv6, ours, &memory->lockd_may_start[ipv6]) && !ipv6)
			return STANDING_REFUSED;
	return STANDING_HELD;
}

void
entries_give_back(struct our_ports ours)
{
	struct survey survey = { .nfs_port = ours.nfs };

	if (portmap_for_each(note_entry, &survey))
		give_back(&survey, ours.nlm);
}

#define OR_LOCAL                                                                                   \
	", or for locks on this host alone, set locks = local or use nolock, and mount again"

const char *
standing_trouble(enum standing standing)
{
	static const char *const texts[] = {
		[STANDING_FORBIDDEN] =
			"with rpcbind = no, the kernel cannot find our lock manager; remove that "
			"line from [proxy] and restart nfsplusd" OR_LOCAL,
		[STANDING_NO_RPCBIND] =
			"rpcbind is not running, so the kernel cannot find our lock "
			"manager; start rpcbind" OR_LOCAL,
		[STANDING_NO_PORT] = "our lock manager cannot listen on lock_port or a spare port; "
				     "set a free lock_port and run nfsplusd as root" OR_LOCAL,
		[STANDING_REFUSED] = "rpcbind refuses to list our lock manager; run nfsplusd as "
				     "root, with access to /run/rpcbind.sock" OR_LOCAL,
		[STANDING_NFS_SERVER] =
			"this host is itself an NFS server, whose clients need the one entry that "
			"rpcbind has for a lock manager; stop that server" OR_LOCAL,
		[STANDING_OTHER_DAEMON] =
			"rpcbind lists another nfsplusd, and has only one entry for a lock "
			"manager; serve all exports from one daemon" OR_LOCAL,
		[STANDING_LOCK_MANAGER] =
			"rpcbind lists another program as the lock manager; stop that" OR_LOCAL,
	};

	return texts[standing];
}
