#include "proxy/locks/nlm_rpcb.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nfs/wire.h"
#include "proxy/front/portmap.h"
#include "proxy/lib/address.h"
#include "proxy/lib/log.h"
#include "proxy/locks/lock_mounts.h"

#define LOCKD_OWN_VERSION 3

#define NO_GUARD "lockd will not get its entry in rpcbind back after a crash: %s"

static pid_t guard_pid; /* 0 if there is no guard */
static int guard_fd;    /* a pipe to the guard, which reads EOF when the daemon dies */

/* The relevant parts of rpcbind's table. */
struct rpcb_dump {
	uint16_t nfs_port;
	bool nfs_server;
	uint16_t other_daemon; /* the port of a loopback-only NFS server, or 0 */
	struct lockd_ports lockd, version_4;
	struct lockd_ports root_version_4; /* the part of `version_4` that root has set */
};

static void
record_port(struct lockd_ports *ports, const struct portmap_entry *entry)
{
	bool ipv6 = strchr(entry->netid, '6') != NULL;

	if (strncmp(entry->netid, "tcp", 3) == 0)
		ports->tcp[ipv6] = entry->port;
	else if (strncmp(entry->netid, "udp", 3) == 0)
		ports->udp[ipv6] = entry->port;
}

static void
record_nfs_server(struct rpcb_dump *dump, const struct portmap_entry *entry)
{
	if (strcmp(entry->host, "127.0.0.1") == 0 || strcmp(entry->host, "::1") == 0)
		dump->other_daemon = entry->port;
	else
		dump->nfs_server = true;
}

/* Only root's entries can conflict, or any user could turn locks off or receive them. */
static void
record_entry(void *context, const struct portmap_entry *entry)
{
	struct rpcb_dump *dump = context;

	if (entry->program == NLM_PROGRAM && entry->version == NLM_V4)
		record_port(&dump->version_4, entry);
	if (!entry->owned_by_root)
		return;
	if (entry->program == NFS_PROGRAM && entry->port != dump->nfs_port)
		record_nfs_server(dump, entry);
	else if (entry->program == NLM_PROGRAM && entry->version == NLM_V4)
		record_port(&dump->root_version_4, entry);
	else if (entry->program == NLM_PROGRAM && entry->version == LOCKD_OWN_VERSION)
		record_port(&dump->lockd, entry);
}

/* A `port` of 0 only removes the entry. */
static bool
replace_entry(bool ipv6, uint16_t port)
{
	struct portmap_entry entry = { .program = NLM_PROGRAM,
				       .version = NLM_V4,
				       .netid = ipv6 ? "tcp6" : "tcp",
				       .host = ipv6 ? "::" : "0.0.0.0",
				       .port = port };

	portmap_unset(&entry);
	return port == 0 || portmap_set(&entry);
}

static void
restore_entries(const struct rpcb_dump *dump, uint16_t our_port)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		if (our_port != 0 && dump->version_4.tcp[ipv6] == our_port)
			replace_entry(ipv6, dump->lockd.tcp[ipv6]);
}

/* An entry may be left over from a program that was killed. Returns true if in doubt. */
static bool
is_listening(bool ipv6, uint16_t port)
{
	union address address = address_loopback(ipv6, port);
	int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool refused;

	if (fd < 0)
		return true;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 1, 0 }, sizeof(struct timeval));
	refused = connect(fd, &address.any, address_size(&address)) != 0 && errno == ECONNREFUSED;
	close(fd);
	return !refused;
}

/* Returns NLM_RPCB_REGISTERED if no other program has a better claim to the entries. */
static enum nlm_rpcb_status
find_conflict(const struct rpcb_dump *dump, struct daemon_ports ours)
{
	if (dump->nfs_server)
		return NLM_RPCB_NFS_SERVER;
	if (dump->other_daemon != 0 && is_listening(false, dump->other_daemon))
		return NLM_RPCB_OTHER_DAEMON;
	for (int ipv6 = 0; ipv6 <= ours.ipv6; ipv6++) {
		uint16_t listed = dump->root_version_4.tcp[ipv6];

		if (listed != 0 && listed != ours.nlm && listed != dump->lockd.tcp[ipv6] &&
		    is_listening(ipv6, listed))
			return NLM_RPCB_OTHER_LOCK_MANAGER;
	}
	return NLM_RPCB_REGISTERED;
}

/*
 * lockd clears its entries as it starts, and the mount that started it fails if we set one before
 * lockd does. So a missing entry is left alone for one check, and after that for as long as nothing
 * is mounted.
 */
static bool
register_entry(const struct rpcb_dump *dump, bool ipv6, struct daemon_ports ours,
	       bool *lockd_may_start)
{
	uint16_t listed = dump->version_4.tcp[ipv6];

	if (listed == 0 && *lockd_may_start) {
		*lockd_may_start = lock_mounts_port_state(ours.nfs) == PORT_NOT_MOUNTED;
		return true;
	}
	if (listed != ours.nlm && !replace_entry(ipv6, ours.nlm))
		return false;
	*lockd_may_start = true;
	return true;
}

enum nlm_rpcb_status
nlm_rpcb_register(struct daemon_ports ours, struct nlm_rpcb_state *state)
{
	struct rpcb_dump dump = { .nfs_port = ours.nfs };
	enum nlm_rpcb_status status;

	if (!portmap_for_each(record_entry, &dump)) {
		state->lockd_may_start[0] = state->lockd_may_start[1] = true;
		return NLM_RPCB_NO_RPCBIND;
	}
	/* A restarted rpcbind may have forgotten a lockd that still runs, so keep its ports. */
	if (dump.lockd.tcp[0] != 0)
		state->lockd = dump.lockd;
	if ((status = find_conflict(&dump, ours)) != NLM_RPCB_REGISTERED) {
		restore_entries(&dump, ours.nlm);
		return status;
	}
	if (ours.nlm == 0)
		return NLM_RPCB_NO_PORT;
	for (int ipv6 = 0; ipv6 <= ours.ipv6; ipv6++)
		if (!register_entry(&dump, ipv6, ours, &state->lockd_may_start[ipv6]) && !ipv6)
			return NLM_RPCB_REFUSED;
	return NLM_RPCB_REGISTERED;
}

void
nlm_rpcb_restore(struct daemon_ports ours)
{
	struct rpcb_dump dump = { .nfs_port = ours.nfs };

	if (portmap_for_each(record_entry, &dump))
		restore_entries(&dump, ours.nlm);
}

/* The guard must outlive the daemon, so it ignores signals that are sent to both processes. */
static _Noreturn void
run_guard(int fd)
{
	static const int ignored[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGABRT };
	struct daemon_ports ours;
	char byte;

	for (size_t i = 0; i < sizeof(ignored) / sizeof(ignored[0]); i++)
		signal(ignored[i], SIG_IGN);
	prctl(PR_SET_NAME, "nfsplus-guard");
	if (read(fd, &ours, sizeof(ours)) == (ssize_t)sizeof(ours) && read(fd, &byte, 1) == 0)
		nlm_rpcb_restore(ours);
	_exit(0);
}

void
nlm_rpcb_start_guard(void)
{
	int fds[2];
	pid_t pid;

	if (pipe2(fds, O_CLOEXEC) != 0) {
		log_warning(NO_GUARD, ERROR_TEXT(errno));
		return;
	}
	pid = fork();
	if (pid == 0) {
		close(fds[1]);
		run_guard(fds[0]);
	} else if (pid < 0) {
		log_warning(NO_GUARD, ERROR_TEXT(errno));
		close(fds[1]);
	} else {
		guard_pid = pid;
		guard_fd = fds[1];
	}
	close(fds[0]);
}

void
nlm_rpcb_arm_guard(struct daemon_ports ours)
{
	if (guard_pid != 0 && write(guard_fd, &ours, sizeof(ours)) < 0)
		log_warning(NO_GUARD, ERROR_TEXT(errno));
}

void
nlm_rpcb_stop_guard(void)
{
	if (guard_pid == 0)
		return;
	kill(guard_pid, SIGKILL);
	waitpid(guard_pid, NULL, 0);
	close(guard_fd);
}

#define LOCAL_LOCKS_HINT                                                                           \
	", or for locks on this host alone, set locks = local or use nolock, and mount again"

const char *
nlm_rpcb_errmsg(enum nlm_rpcb_status status)
{
	static const char *const texts[] = {
		[NLM_RPCB_DISABLED] =
			"with rpcbind = no, the kernel cannot find our lock manager; remove that "
			"line from [proxy] and restart nfsplusd" LOCAL_LOCKS_HINT,
		[NLM_RPCB_NO_RPCBIND] =
			"rpcbind is not running, so the kernel cannot find our lock "
			"manager; start rpcbind" LOCAL_LOCKS_HINT,
		[NLM_RPCB_NO_PORT] =
			"our lock manager cannot listen on lock_port or a spare port; "
			"set a free lock_port and run nfsplusd as root" LOCAL_LOCKS_HINT,
		[NLM_RPCB_REFUSED] = "rpcbind refuses to list our lock manager; run nfsplusd as "
				     "root, with access to /run/rpcbind.sock" LOCAL_LOCKS_HINT,
		[NLM_RPCB_NFS_SERVER] =
			"this host is itself an NFS server, whose clients need the one entry that "
			"rpcbind has for a lock manager; stop that server" LOCAL_LOCKS_HINT,
		[NLM_RPCB_OTHER_DAEMON] =
			"rpcbind lists another nfsplusd, and has only one entry for a lock "
			"manager; serve all exports from one daemon" LOCAL_LOCKS_HINT,
		[NLM_RPCB_OTHER_LOCK_MANAGER] = "rpcbind lists another program as the lock "
						"manager; stop that" LOCAL_LOCKS_HINT,
	};

	return texts[status];
}
