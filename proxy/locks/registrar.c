#include "proxy/locks/registrar.h"

#include <errno.h>

#include "proxy/base/clock.h"
#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"
#include "proxy/locks/strays.h"
#include "proxy/locks/upcalls.h"
#include "proxy/locks/volumes.h"

#define INTERVAL SECOND

/* For which a lock may wait at lockd. In that time mountd answers, or a passing trouble ends. */
#define UPCALL_PATIENCE (2500 * MILLISECOND)

/* For when lock_port is taken. IANA has assigned none, and NFS clients use those from 665 up. */
#define FIRST_SPARE_PORT 334
#define LAST_SPARE_PORT 343

static const char *
trouble_of(const struct registrar_job *job)
{
	if (job->stray_error == EPERM)
		return "the kernel is connected to its own lockd; give nfsplusd CAP_NET_ADMIN, "
		       "with which it resets that connection";
	if (job->stray_error != 0)
		return "the kernel is connected to its own lockd, and has no "
		       "CONFIG_INET_DIAG_DESTROY to reset that; unmount all mounts of localhost, "
		       "and mount them again";
	return standing_trouble(job->standing);
}

/* The kernel asks rpcbind for the port, so any will do that a user cannot take over. */
static bool
open_port(struct registrar *registrar)
{
	struct registrar_job *job = &registrar->job;
	unsigned port = job->lock_port, spare = FIRST_SPARE_PORT;
	int error;

	while ((error = listen_sockets_open_for_locks(&job->ports, port)) == EADDRINUSE &&
	       spare <= LAST_SPARE_PORT)
		port = spare++;
	if (error != 0)
		return false;
	if (port != job->lock_port)
		log_warning("lock_port %u is in use, so locks are served on port %u; set a free "
			    "lock_port in [proxy] if a firewall needs a fixed one",
			    job->lock_port, port);
	job->ours.nlm = (uint16_t)port;
	job->ours.ipv6 = job->ports.tcp[1] >= 0;
	guardian_arm(registrar->guardian, job->ours);
	return true;
}

/* Without a mount of ours, the call is that of another daemon's mount, and is left to wait. */
static bool
has_lock_at_lockd(const struct registrar_job *job)
{
	return upcalls_pending() && volumes_of_port(job->ours.nfs) == VOLUMES_SOME;
}

static enum standing
take_entries(struct registrar *registrar)
{
	struct registrar_job *job = &registrar->job;
	enum standing standing;

	/* The mount table does not show the mounts of other mount namespaces. */
	if (!job->wanted && !has_lock_at_lockd(job))
		return STANDING_UNWANTED;
	/* Until the port is open, this only reads. */
	standing = entries_take(job->ours, &job->memory);
	if (!job->may_register && standing != STANDING_NFS_SERVER)
		return STANDING_FORBIDDEN;
	if (standing == STANDING_NO_PORT && open_port(registrar))
		standing = entries_take(job->ours, &job->memory);
	return standing;
}

static void
reset_strays(struct registrar_job *job)
{
	job->stray_error = 0;
	for (int ipv6 = 0; ipv6 < 2 && job->standing == STANDING_HELD; ipv6++) {
		uint16_t port = job->memory.lockd.tcp[ipv6];
		int error = port != 0 ? strays_reset(ipv6, port, job->spared[ipv6]) : 0;

		if (error != 0)
			job->stray_error = error;
	}
}

static void
fail_waiting_locks(struct registrar_job *job, int64_t now)
{
	const char *trouble = trouble_of(job);

	if (trouble == NULL || !has_lock_at_lockd(job))
		job->pending_since = 0;
	else if (job->pending_since == 0)
		job->pending_since = now;
	else if (now - job->pending_since >= UPCALL_PATIENCE && upcalls_answer())
		log_ratelimited("locks fail with ENOLCK: %s", trouble);
}

/* On the thread of the jobs. */
static void
look(void *argument)
{
	struct registrar *registrar = argument;
	struct registrar_job *job = &registrar->job;
	int64_t began_at = clock_now();
	enum standing standing = take_entries(registrar);

	/* A look that lacked a descriptor says nothing about rpcbind, and locks go on working. */
	if (job->standing == STANDING_HELD && fd_shortage_since(began_at))
		return;
	job->standing = standing;
	job->wanted = job->wanted || job->standing == STANDING_HELD;
	reset_strays(job);
	if (job->standing == STANDING_NFS_SERVER)
		upcalls_replace_refusals(&job->memory.lockd);
	fail_waiting_locks(job, clock_now());
}

static void
finish(void *argument)
{
	struct registrar *registrar = argument;
	struct registrar_job *job = &registrar->job;

	if (registrar->stopped)
		return;
	if (job->ours.nlm != 0 && !registrar->peers->listening)
		peers_listen(registrar->peers, &job->ports);
	registrar->serving = job->standing == STANDING_HELD;
	registrar->trouble = trouble_of(job);
	registrar->lockd->ports = job->memory.lockd;
	registrar->busy = false;
	registrar_tick(registrar, clock_now());
}

void
registrar_start(struct registrar *registrar, const struct config *config,
		const struct guardian *guardian)
{
	registrar->job = (struct registrar_job){ .lock_port = config->lock_port,
						 .may_register = config->rpcbind != RPCBIND_NO,
						 .wanted = config->locks == LOCKS_NAS,
						 .ours.nfs = (uint16_t)config->port };
	registrar->guardian = guardian;
	registrar->started = true;
	registrar_tick(registrar, clock_now());
}

void
registrar_tick(struct registrar *registrar, int64_t now)
{
	if (!registrar->started || registrar->busy || registrar->stopped || now < registrar->due)
		return;
	registrar->busy = true;
	registrar->due = now + INTERVAL;
	registrar->job.wanted = registrar->job.wanted || registrar->wanted;
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		registrar->job.spared[ipv6] = lockd_source_port(registrar->lockd, ipv6);
	workqueue_add(registrar->jobs, look, finish, registrar);
}

void
registrar_hurry(struct registrar *registrar, bool wanted)
{
	registrar->wanted = registrar->wanted || wanted;
	registrar->due = 0;
	registrar_tick(registrar, clock_now());
}

static void
give_back(void *argument)
{
	struct registrar_job *job = &((struct registrar *)argument)->job;

	if (job->ours.nlm == 0)
		return;
	entries_give_back(job->ours);
	listen_sockets_close(&job->ports);
}

void
registrar_stop(struct registrar *registrar)
{
	registrar->stopped = true;
	if (registrar->started)
		workqueue_add(registrar->jobs, give_back, finish, registrar);
}
