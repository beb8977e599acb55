#include "proxy/locks/repair.h"

#include <inttypes.h>
#include <limits.h>

#include "proxy/base/log.h"
#include "proxy/config/escape.h"
#include "proxy/locks/errand.h"
#include "proxy/locks/posts.h"
#include "proxy/locks/turns.h"
#include "proxy/meta/meta.h"

#define RETRY SECOND

#define RETAKEN "it is taken again, but another host may have had it meanwhile"

/* By its path, its inode number or its handle, as far as the metadata cache knows it. */
static void
name_file(const struct holding *holding, char *text, size_t size)
{
	const char *export = desk_export_name(holding->desk, holding->file->export);
	struct meta_export *volume = desk_volume(holding->desk, holding->file);
	nfs_fh3 handle = handle_view(&holding->file->nas_handle);
	char folder[PATH_MAX], name[NAME_MAX + 1];
	struct file_view view = { 0 };

	if (volume != NULL)
		metacache_view(volume, &handle, NULL, meta_now(), &view);
	if (view.dir_key != 0 && metacache_dir_path(volume, view.dir_key, folder, sizeof(folder)) &&
	    metacache_find_name(volume, view.dir_key, &handle, name, sizeof(name)))
		snprintf(text, size, "%s%s/%s", ESCAPED(export), ESCAPED(folder), ESCAPED(name));
	else if (view.known)
		snprintf(text, size, "inode %" PRIu64 " of %s", view.attributes.fileid,
			 ESCAPED(export));
	else
		snprintf(text, size, "handle %s of %s",
			 handle_format(&holding->file->nas_handle, name), ESCAPED(export));
}

static void
report_loss(struct holding *holding, struct range range, const char *sequel)
{
	char file[3 * ESCAPED_SIZE + 1], server[ADDRESS_TEXT_SIZE];

	holding->desk->lost++;
	holding->desk->lost_at = clock_now();
	name_file(holding, file, sizeof(file));
	log_error("LOCK LOST: %s no longer had the %s lock of uid %" PRIu32
		  " on %s, from byte %" PRIu64 "; %s",
		  address_format(&holding->post->line.endpoints.server, server),
		  range.mode == MODE_EXCLUSIVE ? "exclusive" : "shared", holding->caller.uid, file,
		  range.first, sequel);
}

/* Not every NAS names the holder truly. */
static bool
is_own(const struct holding *holding, const struct errand *errand, const nlm4_holder *holder)
{
	struct range shown;

	return holder->svid == holding->svid &&
	       range_set(&shown, holder->l_offset, holder->l_len,
			 holder->exclusive ? MODE_EXCLUSIVE : MODE_SHARED) &&
	       shown.first == errand->range.first && shown.last == errand->range.last &&
	       ranges_cover(&holding->held, shown);
}

static void
end_check(struct holding *holding, const struct errand *errand)
{
	ranges_cut(&holding->unchecked, errand->range);
	holding->auditing = false;
}

/* What an audit finds of one lock is likely true of all. */
static void
escalate(struct holding *holding, enum check check)
{
	if (holding->auditing)
		post_check_all(holding->post);
	holding->check = check;
}

/* An audit that finds a grace period which is known has nothing left to reclaim. */
static void
meet_grace(struct holding *holding, const struct errand *errand)
{
	if (holding->auditing && holding->post->in_grace)
		end_check(holding, errand);
	else
		escalate(holding, CHECK_RECLAIM);
	holding->post->in_grace = true;
}

static void
on_tested(struct holding *holding, const struct errand *errand, enum request_outcome outcome,
	  nlmstat4 status, const nlm4_holder *holder)
{
	if (outcome != OUTCOME_REPLIED)
		return;
	if (status == NLM4_GRANTED || status == NLM4_DENIED)
		holding->post->in_grace = false;
	if (status == NLM4_DENIED_GRACE_PERIOD) {
		meet_grace(holding, errand);
	} else if (status == NLM4_GRANTED &&
		   !(holding->post->blind && errand->checks == MODE_SHARED)) {
		escalate(holding, CHECK_RETAKE);
	} else if (status != NLM4_GRANTED &&
		   ((holding->auditing && holding->bereft) ||
		    (status == NLM4_DENIED && is_own(holding, errand, holder)))) {
		end_check(holding, errand);
	} else {
		holding->check = CHECK_CONFIRM;
	}
}

static void
test_as_stranger(struct holding *holding, struct range range, errand_done *done)
{
	struct errand errand = {
		.proc = PROC_NLM_TEST, .range = range, .checks = range.mode, .done = done
	};

	errand.range.mode = MODE_EXCLUSIVE;
	errand_to_nas(holding, &errand, &holding->caller);
}

/* Some releases of Linux's nfsd take every TEST for a shared one, and so see no shared lock. */
static void
on_retested(struct holding *holding, const struct errand *errand, enum request_outcome outcome,
	    nlmstat4 status, const nlm4_holder *holder)
{
	struct range range = { errand->range.first, errand->range.last, errand->checks };

	(void)holder;
	if (outcome == OUTCOME_REPLIED && status == NLM4_GRANTED)
		holding->post->blind = true;
	else
		report_loss(holding, range, RETAKEN);
}

/* To a reclaim, that status says that grace is over. A TEST does not always show its start. */
static void
follow_grace(struct holding *holding, const struct errand *errand)
{
	if (errand->reclaim)
		holding->check_at = clock_now() + RETRY / 10;
	else
		meet_grace(holding, errand);
}

static void
on_locked(struct holding *holding, const struct errand *errand, enum request_outcome outcome,
	  nlmstat4 status, const nlm4_holder *holder)
{
	enum check check = holding->check;

	(void)holder;
	holding->check = CHECK_TEST;
	if (outcome != OUTCOME_REPLIED || status == NLM4_DENIED_GRACE_PERIOD) {
		if (outcome == OUTCOME_REPLIED)
			follow_grace(holding, errand);
		if (check == CHECK_RETAKE)
			report_loss(holding, errand->range, "it is being taken again");
		return;
	}
	end_check(holding, errand);
	if (!errand->reclaim)
		holding->post->in_grace = false;
	if (status == NLM4_GRANTED) {
		holding->desk->reclaimed += check == CHECK_RECLAIM;
		holding->bereft = false;
		if (check == CHECK_RETAKE && errand->range.mode == MODE_SHARED)
			test_as_stranger(holding, errand->range, on_retested);
		else if (check == CHECK_RETAKE)
			report_loss(holding, errand->range, RETAKEN);
	} else if (status == NLM4_DENIED || status == NLM4_BLOCKED || check != CHECK_CONFIRM) {
		/* It stays in `held`, as the kernel still believes in it. */
		holding->bereft = true;
		report_loss(holding, errand->range,
			    "it cannot be taken again, and its program goes on without it");
	}
}

/*
 * A LOCK alone would not tell a lock that was kept from one that was lost and is free. So a TEST by
 * another owner goes first: if that is denied and the LOCK is granted, the lock in its way was
 * ours.
 */
static void
check_next(struct holding *holding)
{
	struct errand errand = { .proc = PROC_NLM_LOCK,
				 .range = holding->unchecked.each[0],
				 .reclaim = holding->check == CHECK_RECLAIM,
				 .done = on_locked };

	if (holding->check == CHECK_TEST)
		test_as_stranger(holding, errand.range, on_tested);
	else
		errand_to_nas(holding, &errand, &holding->caller);
}

static void
on_released(struct holding *holding, const struct errand *errand, enum request_outcome outcome,
	    nlmstat4 status, const nlm4_holder *holder)
{
	(void)holder;
	if (outcome != OUTCOME_REPLIED)
		return;
	if (status == NLM4_DENIED_GRACE_PERIOD) {
		holding->release_at = clock_now() + RETRY;
		return;
	}
	if (status != NLM4_GRANTED && status != NLM4_STALE_FH)
		log_ratelimited("the NAS answers %s to the release of a lock, and may keep it",
				nlmstat4_to_str((int)status));
	ranges_cut(&holding->surplus, errand->range);
	turns_call_next(holding->file);
}

bool
repair_step(struct holding *holding, int64_t now)
{
	if (holding->unchecked.count > 0 && now >= holding->check_at) {
		check_next(holding);
		return true;
	}
	if (holding->surplus.count > 0 && now >= holding->release_at &&
	    !desk_file_is_fenced(holding->desk, holding->file, now)) {
		errand_to_nas(holding,
			      &(struct errand){ .proc = PROC_NLM_UNLOCK,
						.range = holding->surplus.each[0],
						.done = on_released },
			      &holding->caller);
		return true;
	}
	return false;
}
