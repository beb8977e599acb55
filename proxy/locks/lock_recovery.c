#include "proxy/locks/lock_recovery.h"

#include <inttypes.h>
#include <limits.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/locks/nlm_call.h"
#include "proxy/locks/nlm_host.h"
#include "proxy/meta/meta.h"

/* These are the delays after NLM4_DENIED_GRACE_PERIOD, for an UNLOCK and for a reclaim. */
#define UNLOCK_RETRY_DELAY SECOND
#define RECLAIM_RETRY_DELAY (100 * MILLISECOND)

#define RELOCKED_TEXT "it is taken again, but another host may have had it meanwhile"

/* Names the file by its path, inode number or handle, as far as the metadata cache knows. */
static void
format_file_name(const struct lock_owner *owner, char *text, size_t size)
{
	const char *export = lock_owner_export_name(owner);
	struct meta_export *cache = lock_table_file_cache(owner->table, owner->file);
	nfs_fh3 handle = handle_view(&owner->file->nas_handle);
	char dir[PATH_MAX], name[NAME_MAX + 1];
	struct file_view view = { 0 };

	if (cache != NULL)
		metacache_view(cache, &handle, NULL, meta_now(), &view);
	if (view.dir_key != 0 && metacache_dir_path(cache, view.dir_key, dir, sizeof(dir)) &&
	    metacache_find_name(cache, view.dir_key, &handle, name, sizeof(name)))
		snprintf(text, size, "%s%s/%s", ESCAPED(export), ESCAPED(dir), ESCAPED(name));
	else if (view.known)
		snprintf(text, size, "inode %" PRIu64 " of %s", view.attributes.fileid,
			 ESCAPED(export));
	else
		snprintf(text, size, "handle %s of %s",
			 handle_format(&owner->file->nas_handle, name), ESCAPED(export));
}

static void
report_loss(struct lock_owner *owner, struct lock_range range, const char *consequence)
{
	char file[3 * ESCAPED_SIZE + 1], server[ADDRESS_TEXT_SIZE];

	owner->table->lost++;
	owner->table->lost_at = clock_now();
	format_file_name(owner, file, sizeof(file));
	log_error("LOCK LOST: %s no longer had the %s lock of uid %" PRIu32
		  " on %s, from byte %" PRIu64 "; %s",
		  address_format(&owner->host->endpoints.server, server),
		  range.mode == RANGE_EXCLUSIVE ? "exclusive" : "shared", owner->caller.uid, file,
		  range.first, consequence);
}

/*
 * Returns true if a denied TEST names `owner` as the holder of exactly the tested range. False
 * proves nothing, because not every NAS reports the holder correctly.
 */
static bool
holder_is_owner(const struct lock_owner *owner, const struct nlm_call *call)
{
	const nlm4_holder *holder = call->holder;
	struct lock_range reported;

	return holder->svid == owner->svid &&
	       lock_range_init(&reported, holder->l_offset, holder->l_len,
			       holder->exclusive ? RANGE_EXCLUSIVE : RANGE_SHARED) &&
	       reported.first == call->range.first && reported.last == call->range.last &&
	       range_set_covers(&owner->held, reported);
}

static void
end_check(struct lock_owner *owner, const struct nlm_call *call)
{
	range_set_remove(&owner->unchecked, call->range);
	owner->auditing = false;
}

/* What an audit finds with one lock probably affects all locks on that nlm_host. */
static void
escalate_check(struct lock_owner *owner, enum lock_check check)
{
	if (owner->auditing)
		nlm_host_check_locks(owner->host);
	owner->next_check = check;
}

/*
 * Starts a reclaim. An audit that meets a grace period that is already known just ends, because the
 * locks are already being reclaimed.
 */
static void
handle_test_in_grace(struct lock_owner *owner, const struct nlm_call *call)
{
	if (owner->auditing && owner->host->in_grace)
		end_check(owner, call);
	else
		escalate_check(owner, LOCK_CHECK_RECLAIM);
	owner->host->in_grace = true;
}

/* Chooses the next step of a check from the reply to its probe TEST. */
static void
on_test_reply(struct lock_owner *owner, const struct nlm_call *call)
{
	nlmstat4 status = call->status;

	if (call->outcome != OUTCOME_REPLIED)
		return;
	if (status == NLM4_GRANTED || status == NLM4_DENIED)
		owner->host->in_grace = false;
	if (status == NLM4_DENIED_GRACE_PERIOD) {
		handle_test_in_grace(owner, call);
	} else if (status == NLM4_GRANTED &&
		   !(owner->host->test_ignores_shared && call->tested_mode == RANGE_SHARED)) {
		escalate_check(owner, LOCK_CHECK_RELOCK);
	} else if (status != NLM4_GRANTED &&
		   ((owner->auditing && owner->loss_reported) ||
		    (status == NLM4_DENIED && holder_is_owner(owner, call)))) {
		end_check(owner, call);
	} else {
		owner->next_check = LOCK_CHECK_CONFIRM;
	}
}

/* Sends an exclusive TEST under an unused svid, so that the owner's own lock conflicts. */
static void
send_probe_test(struct lock_owner *owner, struct lock_range range,
		void (*done)(struct lock_owner *, const struct nlm_call *))
{
	struct nlm_call call = {
		.proc = PROC_NLM_TEST, .range = range, .tested_mode = range.mode, .done = done
	};

	call.range.mode = RANGE_EXCLUSIVE;
	nlm_call_nas(owner, &call, &owner->caller);
}

/*
 * Handles the TEST that follows the retaking of a shared lock. Some releases of Linux's nfsd treat
 * every TEST as shared, and so overlook shared locks. If this TEST misses the lock too, the lock
 * was never lost.
 */
static void
on_retest_reply(struct lock_owner *owner, const struct nlm_call *call)
{
	struct lock_range range = { call->range.first, call->range.last, call->tested_mode };

	if (call->status == NLM4_GRANTED)
		owner->host->test_ignores_shared = true;
	else
		report_loss(owner, range, RELOCKED_TEXT);
}

/*
 * Handles NLM4_DENIED_GRACE_PERIOD for a LOCK. For a reclaim it means that the grace period is
 * over. For any other LOCK it means that one has begun, which a TEST does not always show.
 */
static void
handle_lock_in_grace(struct lock_owner *owner, const struct nlm_call *call)
{
	if (call->reclaim)
		owner->check_at = clock_now() + RECLAIM_RETRY_DELAY;
	else
		handle_test_in_grace(owner, call);
}

/* Handles the LOCK that confirms, reclaims or retakes a range, and reports a lost lock. */
static void
on_lock_reply(struct lock_owner *owner, const struct nlm_call *call)
{
	enum lock_check check = owner->next_check;

	owner->next_check = LOCK_CHECK_TEST;
	if (call->outcome != OUTCOME_REPLIED || call->status == NLM4_DENIED_GRACE_PERIOD) {
		if (call->outcome == OUTCOME_REPLIED)
			handle_lock_in_grace(owner, call);
		if (check == LOCK_CHECK_RELOCK)
			report_loss(owner, call->range, "it is being taken again");
		return;
	}
	end_check(owner, call);
	if (!call->reclaim)
		owner->host->in_grace = false;
	if (call->status == NLM4_GRANTED) {
		owner->table->reclaimed += check == LOCK_CHECK_RECLAIM;
		owner->loss_reported = false;
		if (check == LOCK_CHECK_RELOCK && call->range.mode == RANGE_SHARED)
			send_probe_test(owner, call->range, on_retest_reply);
		else if (check == LOCK_CHECK_RELOCK)
			report_loss(owner, call->range, RELOCKED_TEXT);
	} else if (call->status == NLM4_DENIED || call->status == NLM4_BLOCKED ||
		   check != LOCK_CHECK_CONFIRM) {
		/* The range stays in `held`, as the kernel still believes it locked. */
		owner->loss_reported = true;
		report_loss(owner, call->range,
			    "it cannot be taken again, and its program goes on without it");
	}
}

/*
 * A LOCK alone cannot tell a lock that the NAS has kept from one that it has lost and that is still
 * free. So a TEST under another svid goes first. If that is denied and the LOCK is then granted,
 * the conflicting lock was ours.
 */
static void
check_next_range(struct lock_owner *owner)
{
	struct nlm_call call = { .proc = PROC_NLM_LOCK,
				 .range = owner->unchecked.ranges[0],
				 .reclaim = owner->next_check == LOCK_CHECK_RECLAIM,
				 .done = on_lock_reply };

	if (owner->next_check == LOCK_CHECK_TEST)
		send_probe_test(owner, call.range, on_test_reply);
	else
		nlm_call_nas(owner, &call, &owner->caller);
}

static void
on_unlock_reply(struct lock_owner *owner, const struct nlm_call *call)
{
	char server[ADDRESS_TEXT_SIZE];

	if (call->outcome != OUTCOME_REPLIED)
		return;
	if (call->status == NLM4_DENIED_GRACE_PERIOD) {
		owner->unlock_at = clock_now() + UNLOCK_RETRY_DELAY;
		return;
	}
	if (call->status != NLM4_GRANTED && call->status != NLM4_STALE_FH)
		log_ratelimited("%s: NLM UNLOCK failed with %s at %s, which may keep the lock",
				ESCAPED(lock_owner_export_name(owner)),
				nlmstat4_to_str((int)call->status),
				address_format(&owner->host->endpoints.server, server));
	range_set_remove(&owner->to_unlock, call->range);
	lock_table_wake_waiters(owner->file);
}

bool
lock_recovery_step(struct lock_owner *owner, int64_t now)
{
	if (owner->unchecked.count > 0 && now >= owner->check_at) {
		check_next_range(owner);
		return true;
	}
	if (owner->to_unlock.count > 0 && now >= owner->unlock_at &&
	    !lock_table_file_is_fenced(owner->table, owner->file, now)) {
		nlm_call_nas(owner,
			     &(struct nlm_call){ .proc = PROC_NLM_UNLOCK,
						 .range = owner->to_unlock.ranges[0],
						 .done = on_unlock_reply },
			     &owner->caller);
		return true;
	}
	return false;
}
