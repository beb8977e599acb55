#include "proxy/locks/lock_fsm.h"

#include <sys/param.h>

#include "proxy/blocks/blocks.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/random.h"
#include "proxy/locks/lock_log.h"
#include "proxy/locks/lock_recovery.h"
#include "proxy/locks/nlm_call.h"
#include "proxy/locks/nlm_host.h"
#include "proxy/locks/nlm_peer.h"
#include "proxy/meta/meta.h"

/*
 * A blocking LOCK gets NLM4_BLOCKED after this long. Only a fatal signal interrupts the kernel's
 * wait for an RPC reply, but any signal interrupts its wait for a blocked lock.
 */
#define BLOCKED_REPLY_DELAY (200 * MILLISECOND)

/* An owner that cannot make progress, as when no link is up, is polled this often. */
#define POLL_INTERVAL (100 * MILLISECOND)

#define GRANTED_MAX_TRIES 3

/*
 * A blocked request keeps its error for this long. The kernel repeats a blocked LOCK every 30 s,
 * and collects the error then.
 */
#define WAITER_ERROR_TTL MINUTE

/* A blocked request polls the NAS, and takes no place in its queue; locks.md says why. */
#define MIN_BACKOFF (4 * MILLISECOND)
#define MAX_BACKOFF (200 * MILLISECOND)

/* See record_unlock_time(). Every waiter of another host polls once within YIELD_TIME. */
#define MAX_HOLD_TIME (4 * SECOND)
#define YIELD_TIME (MAX_BACKOFF + 50 * MILLISECOND)

/* Sets `retry_at` after a denial, with exponential backoff and jitter. */
static void
schedule_retry(struct lock_request *waiter, int64_t now)
{
	waiter->backoff = MIN(MAX(2 * waiter->backoff, MIN_BACKOFF), MAX_BACKOFF);
	waiter->retry_at = now + random_jitter(waiter->backoff);
}

static bool
file_is_locked(const struct locked_file *file)
{
	const struct lock_owner *owner;

	LIST_FOREACH(owner, &file->owners, file_entry)
		if (owner->held.count > 0)
			return true;
	return false;
}

/*
 * Call this before `held` grows. If the file was free for less than YIELD_TIME, other hosts may not
 * have noticed, so it counts as held all along.
 */
static void
record_grant_time(struct locked_file *file, int64_t now)
{
	if (!file_is_locked(file) && now - file->unlocked_at >= YIELD_TIME)
		file->held_since = now;
}

/*
 * Call this after `held` has shrunk. For fairness, a host that has had a file for MAX_HOLD_TIME
 * takes no blocking lock on it until the waiters of all other hosts have polled.
 */
static void
record_unlock_time(struct locked_file *file, int64_t now)
{
	if (file_is_locked(file))
		return;
	file->unlocked_at = now;
	if (file->held_since != 0 && now - file->held_since >= MAX_HOLD_TIME) {
		file->yield_until = now + YIELD_TIME;
		file->held_since = file->yield_until;
	}
}

static void
reply_and_free(struct lock_request *request, nlmstat4 status, const nlm4_holder *holder)
{
	if (request->reply != NULL)
		nlm_reply_send(request->reply, status, holder);
	request->reply = NULL;
	lock_request_free(request);
}

static void
complete_request(struct lock_request *request, nlmstat4 status, const nlm4_holder *holder)
{
	lock_request_detach(request);
	reply_and_free(request, status, holder);
}

static void
block_request(struct lock_request *request)
{
	if (request->blocked)
		return;
	nlm_reply_send(request->reply, NLM4_BLOCKED, NULL);
	request->reply = NULL;
	lock_request_set_blocked(request);
	request->owner->dirty = true;
}

/*
 * NLM's GRANTED callback cannot carry an error. A blocked request therefore goes on retrying, and
 * keeps the error until the kernel repeats the LOCK.
 */
static void
fail_request(struct lock_request *request, nlmstat4 status, int64_t now)
{
	if (request->blocked && request->error == NLM4_GRANTED)
		request->failing_since = now;
	if (!request->blocked || now - request->failing_since >= WAITER_ERROR_TTL) {
		complete_request(request, status, NULL);
		return;
	}
	log_ratelimited(
		"%s: a program waits for a lock that fails with %s; it gets the error within 30 s",
		ESCAPED(lock_owner_export_name(request->owner)), nlmstat4_to_str((int)status));
	request->error = status;
	schedule_retry(request, now);
}

static struct lock_request *
find_blocking_lock(const struct lock_request_queue *queue, struct lock_range range)
{
	struct lock_request *request;

	TAILQ_FOREACH(request, queue, entry)
		if (request->proc == PROC_NLM_LOCK && request->blocking &&
		    lock_range_equal(request->range, range))
			break;
	return request;
}

/* If the lock was granted before the CANCEL arrived, NLM4_DENIED makes the kernel unlock it. */
static void
handle_cancel(struct lock_owner *owner, struct lock_request *cancellation)
{
	struct lock_request *lock = find_blocking_lock(&owner->blocked, cancellation->range);
	bool too_late;

	if (lock == NULL)
		lock = find_blocking_lock(&owner->queue, cancellation->range);
	too_late = lock == NULL && range_set_covers(&owner->held, cancellation->range);
	if (lock != NULL)
		complete_request(lock, NLM4_BLOCKED, NULL);
	complete_request(cancellation, too_late ? NLM4_DENIED : NLM4_GRANTED, NULL);
}

/* Answers the kernel's repeat of the blocked LOCK `waiter`, with its error if it has one. */
static void
handle_repeated_lock(struct lock_request *repeated, struct lock_request *waiter)
{
	nlmstat4 status = waiter->error != NLM4_GRANTED ? waiter->error : NLM4_BLOCKED;

	complete_request(repeated, status, NULL);
	if (status != NLM4_BLOCKED)
		complete_request(waiter, status, NULL);
}

/*
 * NLM4_BLOCKED is withheld until the NAS is known to have a lock manager, because the request may
 * still have to fail with an error.
 */
static bool
blocked_reply_is_due(const struct lock_request *request, int64_t now)
{
	const struct nlm_host *host = request->owner->host;

	return request->proc == PROC_NLM_LOCK && request->blocking &&
	       now - request->arrived_at >= BLOCKED_REPLY_DELAY &&
	       (host == NULL || nlm_host_has_answered(host));
}

/*
 * Serves one request that need not wait for its turn: a CANCEL, a repeat of a blocked LOCK, or a
 * LOCK that is due for NLM4_BLOCKED. Returns false if there is none.
 */
static bool
serve_out_of_order(struct lock_owner *owner, int64_t now)
{
	struct lock_request *request, *waiter;

	TAILQ_FOREACH(request, &owner->queue, entry) {
		if (request->proc == PROC_NLM_CANCEL)
			handle_cancel(owner, request);
		else if (request->proc == PROC_NLM_LOCK && request->blocking &&
			 (waiter = find_blocking_lock(&owner->blocked, request->range)) != NULL)
			handle_repeated_lock(request, waiter);
		else if (blocked_reply_is_due(request, now))
			block_request(request);
		else
			continue;
		return true;
	}
	return false;
}

/*
 * Another host may have changed the file while it had the lock. Our own WRITEs to other ranges can
 * hide that change, so the data that was cached from them is dropped too.
 */
static void
invalidate_attributes(const struct lock_owner *owner)
{
	const struct export *export = lock_table_export(owner->table, owner->file->export_id);
	struct meta_export *cache = lock_table_file_cache(owner->table, owner->file);
	nfs_fh3 handle = handle_view(&owner->file->nas_handle);

	if (cache == NULL)
		return;
	metacache_invalidate(cache, &handle, meta_now());
	blocks_drop_written(export->blocks, export, &handle);
}

/* Adds the range to `held`. The kernel is told by notify_grant(), once the owner has been saved. */
static void
grant_lock(struct lock_owner *owner, struct lock_request *request, int64_t now)
{
	lock_request_detach(request);
	request->range_was_free = !range_set_overlaps(&owner->held, request->range);
	record_grant_time(owner->file, now);
	range_set_add(&owner->held, request->range);
	range_set_remove(&owner->unchecked, request->range);
	range_set_remove(&owner->to_unlock, request->range);
	owner->next_check = LOCK_CHECK_TEST;
	owner->granted = request;
	owner->dirty = true;
	if (!lock_owner_is_local(owner)) {
		owner->table->taken++;
		invalidate_attributes(owner);
	}
	if (!request->range_was_free)
		lock_table_wake_waiters(owner->file);
}

static void
handle_denied_lock(struct lock_owner *owner, struct lock_request *request, nlmstat4 status,
		   int64_t now)
{
	bool conflict = status == NLM4_DENIED || status == NLM4_BLOCKED;

	if (request->blocking && (conflict || status == NLM4_DENIED_GRACE_PERIOD)) {
		block_request(request);
		request->error = NLM4_GRANTED;
		schedule_retry(request, now);
	} else if (request->blocked && status == NLM4_STALE_FH) {
		/*
		 * The file was removed while the request was blocked. A waiter on a direct mount
		 * gets its lock in that case too. If the file comes back, an audit finds that the
		 * NAS does not have the lock.
		 */
		grant_lock(owner, request, now);
	} else {
		fail_request(request, conflict ? NLM4_DENIED : status, now);
	}
}

/*
 * `in_flight` is NULL if the request was cancelled meanwhile. A request that got no reply stays
 * queued, and is sent again.
 */
static void
on_nas_reply(struct lock_owner *owner, const struct nlm_call *call)
{
	struct lock_request *request = owner->in_flight;
	bool granted = call->status == NLM4_GRANTED;

	owner->in_flight = NULL;
	if (request == NULL || call->outcome != OUTCOME_REPLIED) {
		if (call->proc == PROC_NLM_LOCK && (granted || call->outcome == OUTCOME_UNKNOWN))
			lock_owner_mark_uncertain(owner, call->range);
	} else if (call->proc == PROC_NLM_TEST) {
		complete_request(request, call->status, call->holder);
	} else if (granted) {
		grant_lock(owner, request, clock_now());
	} else {
		handle_denied_lock(owner, request, call->status, clock_now());
	}
}

static void
release_range(struct lock_owner *owner, struct lock_range range, int64_t now)
{
	lock_owner_unlock(owner, range);
	if (lock_owner_is_local(owner))
		lock_table_wake_waiters(owner->file);
	else
		record_unlock_time(owner->file, now);
}

static void
finish_grant(struct lock_owner *owner)
{
	reply_and_free(owner->granted, NLM4_GRANTED, NULL);
	owner->granted = NULL;
}

/*
 * lockd denies a GRANTED callback if no program waits for the lock, and the range is then released.
 * That holds only for the first try, because an earlier one may have woken the program.
 */
static void
on_granted_reply(struct lock_owner *owner, const struct nlm_call *call)
{
	struct lock_request *request = owner->granted;

	if (call->outcome != OUTCOME_REPLIED && ++request->failed_callbacks < GRANTED_MAX_TRIES)
		return;
	if (call->status == NLM4_DENIED && request->failed_callbacks == 0 &&
	    request->range_was_free)
		release_range(owner, call->range, clock_now());
	finish_grant(owner);
}

/* Tells the kernel by the reply if that is still open, or else by a callback to lockd. */
static void
notify_grant(struct lock_owner *owner)
{
	struct nlm_call call = { .proc = PROC_NLM_GRANTED,
				 .range = owner->granted->range,
				 .done = on_granted_reply };

	if (owner->granted->reply != NULL || !nlm_call_lockd(owner, &call))
		finish_grant(owner);
}

/*
 * Before `owner` moves to another nlm_host, hands its svid and its pending unlocks to a new orphan
 * on the old one. Returns false if the table is full.
 */
static bool
orphan_pending_unlocks(struct lock_owner *owner)
{
	struct lock_owner *orphan = lock_owner_new(owner->table, owner->file, NULL);
	uint32_t svid = owner->svid;

	if (orphan == NULL)
		return false;
	lock_owner_set_host(orphan, owner->host);
	owner->svid = orphan->svid;
	orphan->svid = svid;
	orphan->caller = owner->caller;
	orphan->to_unlock = owner->to_unlock;
	orphan->synced = true;
	owner->to_unlock = (struct range_set){ 0 };
	owner->logged = false;
	lock_log_save(orphan);
	return true;
}

/* Moves an owner that holds no lock to the nlm_host that new locks use. */
static void
assign_host(struct lock_owner *owner, int64_t now)
{
	struct nlm_host *host;

	if (owner->held.count > 0)
		return;
	host = nlm_host_select(owner->table, owner->file->export_id);
	if (host == NULL || host == owner->host ||
	    (owner->to_unlock.count > 0 && !orphan_pending_unlocks(owner)))
		return;
	lock_owner_set_host(owner, host);
	nlm_host_connect(host, false, now);
}

static bool
host_is_up(const struct lock_owner *owner)
{
	return owner->host != NULL && nlm_host_is_up(owner->host);
}

static bool
needs_recovery(const struct lock_owner *owner)
{
	return host_is_up(owner) && owner->unchecked.count + owner->to_unlock.count > 0;
}

/*
 * The request stays queued after release_range(), and is answered on the next pass. The kernel has
 * already dropped the lock, so the reply does not depend on reaching the NAS.
 */
static void
handle_unlock(struct lock_owner *owner, struct lock_request *request, int64_t now)
{
	if (range_set_overlaps(&owner->held, request->range))
		release_range(owner, request->range, now);
	else
		complete_request(request, NLM4_GRANTED, NULL);
}

/* Returns true if the LOCK may be taken now. Otherwise it fails, denies or blocks it. */
static bool
precheck_lock(struct lock_owner *owner, struct lock_request *request, int64_t now)
{
	if (owner->held.count >= LOCK_MAX_RANGES) {
		log_ratelimited("%s: a lock fails with ENOLCK, because its owner already has %d "
				"locked ranges on that file",
				ESCAPED(lock_owner_export_name(owner)), LOCK_MAX_RANGES);
		fail_request(request, NLM4_DENIED_NOLOCKS, now);
	} else if (lock_owner_find_conflict(owner, request->range) != NULL) {
		handle_denied_lock(owner, request, NLM4_DENIED, now);
	} else if (request->blocking && now < owner->file->yield_until) {
		block_request(request);
		request->retry_at = owner->file->yield_until;
	} else {
		return true;
	}
	return false;
}

static void
test_locally(struct lock_owner *owner, struct lock_request *request)
{
	const struct lock_owner *conflicting = lock_owner_find_conflict(owner, request->range);
	struct lock_range *range;

	if (conflicting == NULL) {
		complete_request(request, NLM4_GRANTED, NULL);
		return;
	}
	range = conflicting->held.ranges;
	while (!range_set_conflicts(&(struct range_set){ range, 1 }, request->range))
		range++;
	complete_request(request, NLM4_DENIED,
			 &(nlm4_holder){ .exclusive = range->mode == RANGE_EXCLUSIVE,
					 .svid = conflicting->kernel_owner.svid,
					 .oh = "",
					 .l_offset = range->first,
					 .l_len = lock_range_length(*range) });
}

/*
 * Local locks are not logged. The kernel checks its own list of locks before it calls us, so they
 * still exclude each other after a restart.
 */
static void
serve_locally(struct lock_owner *owner, struct lock_request *request, int64_t now)
{
	if (request->proc == PROC_NLM_TEST)
		test_locally(owner, request);
	else if (precheck_lock(owner, request, now))
		grant_lock(owner, request, now);
}

/* Returns true if a LOCK of `range` would make an exclusive lock on the NAS shared. */
static bool
would_downgrade(const struct lock_owner *owner, struct lock_range range)
{
	return range.mode == RANGE_SHARED && (range_set_conflicts(&owner->held, range) ||
					      range_set_conflicts(&owner->to_unlock, range));
}

/* Returns false if the request has to wait, and true if it has made progress. */
static bool
handle_test_or_lock(struct lock_owner *owner, struct lock_request *request, int64_t now)
{
	bool is_lock = request->proc == PROC_NLM_LOCK;

	if (owner->held.count == 0) {
		owner->caller = request->caller;
		owner->nsm_state = request->nsm_state;
	}
	if (lock_owner_is_local(owner)) {
		serve_locally(owner, request, now);
		return true;
	}
	assign_host(owner, now);
	if (owner->host != NULL && owner->host->refusing && owner->held.count == 0) {
		fail_request(request, NLM4_DENIED_NOLOCKS, now);
		return true;
	}
	if (is_lock && !precheck_lock(owner, request, now))
		return true;
	if (!host_is_up(owner) || !nlm_host_connect(owner->host, false, now) ||
	    (owner->held.count == 0 &&
	     nlm_host_select(owner->table, owner->file->export_id) != owner->host))
		return false;
	if (is_lock && would_downgrade(owner, request->range) &&
	    lock_table_file_is_fenced(owner->table, owner->file, now))
		return false;
	if (is_lock && !owner->synced) {
		lock_log_save(owner);
		return true;
	}
	if (is_lock)
		lock_owner_set_active(owner, true);
	owner->in_flight = request;
	nlm_call_nas(owner,
		     &(struct nlm_call){
			     .proc = request->proc, .range = request->range, .done = on_nas_reply },
		     &request->caller);
	return true;
}

static struct lock_request *
earliest_waiter(const struct lock_owner *owner)
{
	struct lock_request *first = TAILQ_FIRST(&owner->blocked), *waiter;

	TAILQ_FOREACH(waiter, &owner->blocked, entry)
		if (waiter->retry_at < first->retry_at)
			first = waiter;
	return first;
}

/* Takes the next step of an idle owner. Returns false if there is nothing to do now. */
static bool
run_step(struct lock_owner *owner, int64_t now)
{
	struct lock_request *first = TAILQ_FIRST(&owner->queue), *waiter;

	if (owner->dirty && owner->host != NULL) {
		lock_log_save(owner);
		return true;
	}
	if (owner->granted != NULL) {
		notify_grant(owner);
		return true;
	}
	/* An UNLOCK waits for a closed connection, so that the file is free when it returns. */
	if (needs_recovery(owner)) {
		if (!nlm_host_connect(owner->host, owner->auditing && owner->to_unlock.count == 0,
				      now))
			return false;
		if (lock_recovery_step(owner, now))
			return true;
	}
	if (first != NULL && first->proc == PROC_NLM_UNLOCK) {
		handle_unlock(owner, first, now);
		return true;
	}
	if (first != NULL)
		return handle_test_or_lock(owner, first, now);
	waiter = earliest_waiter(owner);
	return waiter != NULL && waiter->retry_at <= now && handle_test_or_lock(owner, waiter, now);
}

static bool
is_unused(const struct lock_owner *owner)
{
	return owner->activity == OWNER_IDLE && owner->held.count == 0 &&
	       owner->to_unlock.count == 0 && TAILQ_EMPTY(&owner->queue) &&
	       TAILQ_EMPTY(&owner->blocked);
}

static void
arm_timer(struct lock_owner *owner, int64_t now)
{
	const struct lock_request *waiter = earliest_waiter(owner);
	int64_t delay = POLL_INTERVAL;
	struct timeval timeout;

	if (waiter != NULL && waiter->retry_at > now)
		delay = waiter->retry_at - now;
	else if (waiter == NULL && TAILQ_EMPTY(&owner->queue) && !needs_recovery(owner))
		return;
	timeout = clock_timeval(MIN(delay, POLL_INTERVAL));
	evtimer_add(owner->timer, &timeout);
}

/*
 * No request is served while `granted` is set, or a late callback to lockd could wake the owner's
 * next waiter.
 */
void
lock_fsm_run(evutil_socket_t fd, short what, void *argument)
{
	struct lock_owner *owner = argument;
	int64_t now = clock_now();

	(void)fd, (void)what;
	while ((owner->granted == NULL && serve_out_of_order(owner, now)) ||
	       (owner->activity == OWNER_IDLE && run_step(owner, now)))
		continue;
	if (owner->activity != OWNER_CALLING_NAS && owner->host != NULL)
		lock_owner_set_active(owner, owner->held.count > 0);
	if (is_unused(owner)) {
		lock_log_remove(owner);
		lock_owner_free(owner);
	} else {
		arm_timer(owner, now);
	}
}

/* Returns the queued request of which `init` is a retransmission, or NULL. */
static struct lock_request *
find_retransmitted(const struct lock_owner *owner, const struct lock_request *init)
{
	struct lock_request *request;

	TAILQ_FOREACH(request, &owner->queue, entry)
		if (request->proc == init->proc &&
		    nlm_reply_is_retransmit(init->reply, request->reply))
			break;
	return request;
}

void
lock_fsm_submit(struct lock_table *table, struct locked_file *file,
		const struct kernel_owner *kernel_owner, const struct lock_request *init)
{
	struct lock_owner *owner = lock_owner_find(file, kernel_owner);
	struct lock_request *original = owner != NULL ? find_retransmitted(owner, init) : NULL;
	bool is_release = lock_request_is_release(init);

	if (original != NULL) {
		nlm_reply_free(original->reply);
		original->reply = init->reply;
	} else if (owner == NULL && is_release) {
		nlm_reply_send(init->reply, NLM4_GRANTED, NULL);
	} else if ((!is_release && table->request_count >= LOCK_MAX_REQUESTS) ||
		   (owner == NULL && (owner = lock_owner_new(table, file, kernel_owner)) == NULL)) {
		log_ratelimited("%s: a lock fails with ENOLCK, because the lock table is full (%u "
				"owners, %u waiting calls)",
				ESCAPED(lock_table_export_name(table, file->export_id)),
				table->owner_count, table->request_count);
		nlm_reply_send(init->reply, NLM4_DENIED_NOLOCKS, NULL);
	} else {
		lock_request_add(owner, init);
		lock_owner_schedule(owner);
	}
}
