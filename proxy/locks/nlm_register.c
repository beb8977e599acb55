#include "proxy/locks/nlm_register.h"

#include <errno.h>

#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/locks/lock_mounts.h"
#include "proxy/locks/misrouted.h"

#define CHECK_INTERVAL SECOND

/*
 * A lock may wait at lockd for this long before we make it fail. That is enough for mountd to
 * answer, or for a transient error to end.
 */
#define UPCALL_TIMEOUT (2500 * MILLISECOND)

/* These are tried if lock_port is in use. They are unassigned, and NFS clients start at 665. */
#define FIRST_SPARE_PORT 334
#define LAST_SPARE_PORT 343

static const char *
work_errmsg(const struct nlm_register_work *work)
{
	if (work->reset_error == EPERM)
		return "the kernel is connected to its own lockd; give nfsplusd CAP_NET_ADMIN, "
		       "with which it resets that connection";
	if (work->reset_error != 0)
		return "the kernel is connected to its own lockd, and has no "
		       "CONFIG_INET_DIAG_DESTROY to reset that; unmount all mounts of localhost, "
		       "and mount them again";
	return nlm_rpcb_errmsg(work->status);
}

/* The kernel asks rpcbind for the port, so any privileged port will do. */
static bool
open_port(struct nlm_register_work *work)
{
	unsigned port = work->lock_port, spare = FIRST_SPARE_PORT;
	int error;

	while ((error = listen_sockets_open_for_locks(&work->ports, port)) == EADDRINUSE &&
	       spare <= LAST_SPARE_PORT)
		port = spare++;
	if (error != 0)
		return false;
	if (port != work->lock_port)
		log_warning("lock_port %u is in use, so locks are served on port %u; set a free "
			    "lock_port in [proxy] if a firewall needs a fixed one",
			    work->lock_port, port);
	work->ours.nlm = (uint16_t)port;
	work->ours.ipv6 = work->ports.tcp[1] >= 0;
	nlm_rpcb_arm_guard(work->ours);
	return true;
}

/*
 * Returns true if a lock of one of our mounts seems to be stuck at lockd. If we have no mount, the
 * call belongs to another daemon's mount and is left to wait.
 */
static bool
has_lock_at_lockd(const struct nlm_register_work *work)
{
	return misrouted_upcall_pending() && lock_mounts_port_state(work->ours.nfs) == PORT_MOUNTED;
}

static enum nlm_rpcb_status
try_register(struct nlm_register_work *work)
{
	enum nlm_rpcb_status status;

	/* `needed` comes from the mount table, which lacks the mounts of other mount namespaces. */
	if (!work->needed && !has_lock_at_lockd(work))
		return NLM_RPCB_NOT_NEEDED;
	/* Until our port is open, this only reads rpcbind's table. */
	status = nlm_rpcb_register(work->ours, &work->rpcb);
	if (!work->may_register && status != NLM_RPCB_NFS_SERVER)
		return NLM_RPCB_DISABLED;
	if (status == NLM_RPCB_NO_PORT && open_port(work))
		status = nlm_rpcb_register(work->ours, &work->rpcb);
	return status;
}

static void
reset_lockd_conns(struct nlm_register_work *work)
{
	work->reset_error = 0;
	for (int ipv6 = 0; ipv6 < 2 && work->status == NLM_RPCB_REGISTERED; ipv6++) {
		uint16_t port = work->rpcb.lockd.tcp[ipv6];
		int error;

		if (port != 0 &&
		    (error = misrouted_reset_conns(ipv6, port, work->own_lockd_ports[ipv6])) != 0)
			work->reset_error = error;
	}
}

/* While locks cannot be served, makes those that are stuck at lockd fail with ENOLCK. */
static void
fail_waiting_locks(struct nlm_register_work *work, int64_t now)
{
	const char *errmsg = work_errmsg(work);

	if (errmsg == NULL || !has_lock_at_lockd(work))
		work->pending_since = 0;
	else if (work->pending_since == 0)
		work->pending_since = now;
	else if (now - work->pending_since >= UPCALL_TIMEOUT && misrouted_answer_upcalls())
		log_ratelimited("locks fail with ENOLCK: %s", errmsg);
}

/* Runs on the workqueue's thread. */
static void
check_registration(void *argument)
{
	struct nlm_register_work *work = &((struct nlm_register *)argument)->work;
	int64_t began_at = clock_now();
	enum nlm_rpcb_status status = try_register(work);

	/* A check without file descriptors says nothing about rpcbind, and locks still work. */
	if (work->status == NLM_RPCB_REGISTERED && fd_shortage_since(began_at))
		return;
	work->status = status;
	work->needed |= work->status == NLM_RPCB_REGISTERED;
	reset_lockd_conns(work);
	if (work->status == NLM_RPCB_NFS_SERVER)
		misrouted_replace_refusals(&work->rpcb.lockd);
	fail_waiting_locks(work, clock_now());
}

static void
on_work_done(void *argument)
{
	struct nlm_register *reg = argument;
	struct nlm_register_work *work = &reg->work;

	if (reg->stopped)
		return;
	if (work->ours.nlm != 0 && !reg->server->listening)
		nlm_server_start(reg->server, &work->ports);
	reg->serving = work->status == NLM_RPCB_REGISTERED;
	reg->error = work_errmsg(work);
	reg->lockd->ports = work->rpcb.lockd;
	reg->busy = false;
	nlm_register_tick(reg, clock_now());
}

void
nlm_register_start(struct nlm_register *reg, const struct config *config)
{
	reg->work = (struct nlm_register_work){ .lock_port = config->lock_port,
						.may_register = config->rpcbind != RPCBIND_NO,
						.needed = config->locks == LOCKS_NAS,
						.ours.nfs = (uint16_t)config->port };
	reg->started = true;
	nlm_register_tick(reg, clock_now());
}

void
nlm_register_tick(struct nlm_register *reg, int64_t now)
{
	if (!reg->started || reg->busy || reg->stopped || now < reg->next_check_at)
		return;
	reg->busy = true;
	reg->next_check_at = now + CHECK_INTERVAL;
	reg->work.needed |= reg->needed;
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		reg->work.own_lockd_ports[ipv6] = lockd_source_port(reg->lockd, ipv6);
	workqueue_add(reg->workqueue, check_registration, on_work_done, reg);
}

void
nlm_register_check_now(struct nlm_register *reg, bool needed)
{
	reg->needed |= needed;
	reg->next_check_at = 0;
	nlm_register_tick(reg, clock_now());
}

static void
unregister(void *argument)
{
	struct nlm_register_work *work = &((struct nlm_register *)argument)->work;

	if (work->ours.nlm == 0)
		return;
	nlm_rpcb_restore(work->ours);
	listen_sockets_close(&work->ports);
}

void
nlm_register_stop(struct nlm_register *reg)
{
	reg->stopped = true;
	if (reg->started)
		workqueue_add(reg->workqueue, unregister, on_work_done, reg);
}
