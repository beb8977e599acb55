#include "proxy/locks/clerk.h"

#include <sys/param.h>

#include "proxy/base/log.h"
#include "proxy/locks/asker.h"
#include "proxy/locks/errand.h"
#include "proxy/locks/posts.h"
#include "proxy/locks/records.h"
#include "proxy/locks/repair.h"
#include "proxy/locks/revalidate.h"
#include "proxy/locks/turns.h"

/* Only a fatal signal ends a call, and any ends a wait. So a LOCK is told to wait after this. */
#define PROMPT (200 * MILLISECOND)

/* For a holding whose petitions cannot go on, as no link is up. */
#define LOOK_AGAIN (100 * MILLISECOND)

#define MAX_WAKINGS 3

/* A waiter in the kernel asks again within half of this. */
#define ERROR_MEMORY MINUTE

static void
conclude(struct petition *petition, nlmstat4 status, const nlm4_holder *holder)
{
	if (petition->asker != NULL)
		asker_answer(petition->asker, status, holder);
	petition->asker = NULL;
	petition_free(petition);
}

static void
dismiss(struct petition *petition, nlmstat4 status, const nlm4_holder *holder)
{
	petition_detach(petition);
	conclude(petition, status, holder);
}

static void
make_wait(struct petition *petition)
{
	if (petition->waits)
		return;
	asker_answer(petition->asker, NLM4_BLOCKED, NULL);
	petition->asker = NULL;
	petition_move_to_waits(petition);
	petition->holding->unsaved = true;
}

/* No callback can carry an error. So a wait goes on, and keeps it until the kernel asks again. */
static void
fail(struct petition *petition, nlmstat4 status, int64_t now)
{
	if (petition->waits && petition->error == NLM4_GRANTED)
		petition->failing_since = now;
	if (!petition->waits || now - petition->failing_since >= ERROR_MEMORY) {
		dismiss(petition, status, NULL);
		return;
	}
	log_ratelimited("a program waits for a lock that fails with %s; it is told within 30 s",
			nlmstat4_to_str((int)status));
	petition->error = status;
	turns_defer(petition, now);
}

static struct petition *
find_lock(const struct petition_queue *queue, struct range range)
{
	struct petition *petition;

	TAILQ_FOREACH(petition, queue, entry)
		if (petition->proc == PROC_NLM_LOCK && petition->blocking &&
		    range_equal(petition->range, range))
			break;
	return petition;
}

/* If the lock was granted first, NLM4_DENIED has the kernel unlock it. */
static void
cancel(struct holding *holding, struct petition *cancellation)
{
	struct petition *lock = find_lock(&holding->waits, cancellation->range);
	bool too_late;

	if (lock == NULL)
		lock = find_lock(&holding->queue, cancellation->range);
	too_late = lock == NULL && ranges_cover(&holding->held, cancellation->range);
	if (lock != NULL)
		dismiss(lock, NLM4_BLOCKED, NULL);
	dismiss(cancellation, too_late ? NLM4_DENIED : NLM4_GRANTED, NULL);
}

static void
answer_repeat(struct petition *repeat, struct petition *wait)
{
	nlmstat4 status = wait->error != NLM4_GRANTED ? wait->error : NLM4_BLOCKED;

	dismiss(repeat, status, NULL);
	if (status != NLM4_BLOCKED)
		dismiss(wait, status, NULL);
}

/* While it is not known whether the NAS has a lock manager, the caller may yet need an error. */
static bool
is_overdue(const struct petition *petition, int64_t now)
{
	const struct post *post = petition->holding->post;

	return petition->proc == PROC_NLM_LOCK && petition->blocking &&
	       now - petition->arrived_at >= PROMPT && (post == NULL || post_is_proven(post));
}

/* What does not wait for its turn in the queue. Returns whether it has changed the queue. */
static bool
serve_urgent(struct holding *holding, int64_t now)
{
	struct petition *petition, *wait;

	TAILQ_FOREACH(petition, &holding->queue, entry) {
		if (petition->proc == PROC_NLM_CANCEL)
			cancel(holding, petition);
		else if (petition->proc == PROC_NLM_LOCK && petition->blocking &&
			 (wait = find_lock(&holding->waits, petition->range)) != NULL)
			answer_repeat(petition, wait);
		else if (is_overdue(petition, now))
			make_wait(petition);
		else
			continue;
		return true;
	}
	return false;
}

static void
grant(struct holding *holding, struct petition *petition, int64_t now)
{
	petition_detach(petition);
	petition->fresh = !ranges_overlap(&holding->held, petition->range);
	turns_note_grant(holding->file, now);
	ranges_put(&holding->held, petition->range);
	ranges_cut(&holding->unchecked, petition->range);
	ranges_cut(&holding->surplus, petition->range);
	holding->check = CHECK_TEST;
	holding->granted = petition;
	holding->unsaved = true;
	if (!holding_is_local(holding)) {
		holding->desk->taken++;
		revalidate(holding->desk->service,
			   desk_export(holding->desk, holding->file->export),
			   &holding->file->nas_handle);
	}
	if (!petition->fresh)
		turns_call_next(holding->file);
}

static void
refuse_lock(struct holding *holding, struct petition *petition, nlmstat4 status, int64_t now)
{
	bool busy = status == NLM4_DENIED || status == NLM4_BLOCKED;

	if (petition->blocking && (busy || status == NLM4_DENIED_GRACE_PERIOD)) {
		make_wait(petition);
		petition->error = NLM4_GRANTED;
		turns_defer(petition, now);
	} else if (petition->waits && status == NLM4_STALE_FH) {
		/*
		 * The file was removed meanwhile. A direct mount's waiter gets its lock too. Should
		 * the file come back, an audit finds that the NAS does not have the lock.
		 */
		grant(holding, petition, now);
	} else {
		fail(petition, busy ? NLM4_DENIED : status, now);
	}
}

static void
on_asked(struct holding *holding, const struct errand *errand, enum request_outcome outcome,
	 nlmstat4 status, const nlm4_holder *holder)
{
	struct petition *petition = holding->asked;
	bool granted = outcome == OUTCOME_REPLIED && status == NLM4_GRANTED;

	holding->asked = NULL;
	if (petition == NULL || outcome != OUTCOME_REPLIED) {
		if (errand->proc == PROC_NLM_LOCK && (granted || outcome == OUTCOME_UNKNOWN))
			holding_doubt(holding, errand->range);
	} else if (errand->proc == PROC_NLM_TEST) {
		dismiss(petition, status, holder);
	} else if (granted) {
		grant(holding, petition, clock_now());
	} else {
		refuse_lock(holding, petition, status, clock_now());
	}
}

static void
release(struct holding *holding, struct range range, int64_t now)
{
	holding_release(holding, range);
	if (holding_is_local(holding))
		turns_call_next(holding->file);
	else
		turns_note_release(holding->file, now);
}

static void
end_grant(struct holding *holding)
{
	conclude(holding->granted, NLM4_GRANTED, NULL);
	holding->granted = NULL;
}

/* Only a first refusal shows that nobody waits: an earlier attempt may have woken the waiter. */
static void
on_woken(struct holding *holding, const struct errand *errand, enum request_outcome outcome,
	 nlmstat4 status, const nlm4_holder *holder)
{
	struct petition *petition = holding->granted;

	(void)holder;
	if (outcome != OUTCOME_REPLIED && ++petition->failed_wakings < MAX_WAKINGS)
		return;
	if (status == NLM4_DENIED && petition->failed_wakings == 0 && petition->fresh)
		release(holding, errand->range, clock_now());
	end_grant(holding);
}

static void
tell_of_grant(struct holding *holding)
{
	struct errand errand = { .proc = PROC_NLM_GRANTED,
				 .range = holding->granted->range,
				 .done = on_woken };

	if (holding->granted->asker != NULL || !errand_to_lockd(holding, &errand))
		end_grant(holding);
}

/* What the old post may still have stays there, under the old svid. */
static bool
leave_debt(struct holding *holding)
{
	struct holding *debtor = holding_new(holding->desk, holding->file, NULL);
	uint32_t svid = holding->svid;

	if (debtor == NULL)
		return false;
	holding_set_post(debtor, holding->post);
	holding->svid = debtor->svid;
	debtor->svid = svid;
	debtor->caller = holding->caller;
	debtor->surplus = holding->surplus;
	debtor->lasting = true;
	holding->surplus = (struct ranges){ 0 };
	holding->listed = false;
	records_save(debtor);
	return true;
}

/* One that has no lock is free to go where new locks do. */
static void
place(struct holding *holding, int64_t now)
{
	struct post *post;

	if (holding->held.count > 0)
		return;
	post = posts_choose(holding->desk, holding->file->export);
	if (post == NULL || post == holding->post ||
	    (holding->surplus.count > 0 && !leave_debt(holding)))
		return;
	holding_set_post(holding, post);
	post_connect(post, now);
}

static bool
is_ready(const struct holding *holding)
{
	return holding->post != NULL && holding->post->line.ready;
}

/* The kernel has let go already, so an UNLOCK that cannot reach the NAS now is only owed. */
static void
serve_unlock(struct holding *holding, struct petition *petition, int64_t now)
{
	if (ranges_overlap(&holding->held, petition->range))
		release(holding, petition->range, now);
	else
		dismiss(petition, NLM4_GRANTED, NULL);
}

/* Returns false if the NAS need not be asked now. */
static bool
screen_lock(struct holding *holding, struct petition *petition, int64_t now)
{
	if (holding->held.count >= HOLDING_MAX_RANGES) {
		log_ratelimited("refusing a lock: its owner has %d on that file",
				HOLDING_MAX_RANGES);
		fail(petition, NLM4_DENIED_NOLOCKS, now);
	} else if (holding_rival(holding, petition->range) != NULL) {
		refuse_lock(holding, petition, NLM4_DENIED, now);
	} else if (petition->blocking && now < holding->file->rest_until) {
		make_wait(petition);
		petition->due_at = holding->file->rest_until;
	} else {
		return true;
	}
	return false;
}

static void
test_locally(struct holding *holding, struct petition *petition)
{
	const struct holding *rival = holding_rival(holding, petition->range);
	struct range *range;

	if (rival == NULL) {
		dismiss(petition, NLM4_GRANTED, NULL);
		return;
	}
	range = rival->held.each;
	while (!ranges_conflict(&(struct ranges){ range, 1 }, petition->range))
		range++;
	dismiss(petition, NLM4_DENIED,
		&(nlm4_holder){ .exclusive = range->mode == MODE_EXCLUSIVE,
				.svid = rival->owner.svid,
				.oh = "",
				.l_offset = range->first,
				.l_len = range_length(*range) });
}

/* Nothing is saved, as the kernel checks its own list of locks before it asks us. */
static void
serve_locally(struct holding *holding, struct petition *petition, int64_t now)
{
	if (petition->proc == PROC_NLM_TEST)
		test_locally(holding, petition);
	else if (screen_lock(holding, petition, now))
		grant(holding, petition, now);
}

/* Whether a lock of that range would take the place of an exclusive one on the NAS. */
static bool
would_downgrade(const struct holding *holding, struct range range)
{
	return range.mode == MODE_SHARED && (ranges_conflict(&holding->held, range) ||
					     ranges_conflict(&holding->surplus, range));
}

/* A TEST or a LOCK. Returns whether it got any further. */
static bool
ask(struct holding *holding, struct petition *petition, int64_t now)
{
	bool locks = petition->proc == PROC_NLM_LOCK;

	if (holding->held.count == 0) {
		holding->caller = petition->caller;
		holding->state = petition->state;
	}
	if (holding_is_local(holding)) {
		serve_locally(holding, petition, now);
		return true;
	}
	place(holding, now);
	if (holding->post != NULL && holding->post->refusing && holding->held.count == 0) {
		fail(petition, NLM4_DENIED_NOLOCKS, now);
		return true;
	}
	if (locks && !screen_lock(holding, petition, now))
		return true;
	if (!is_ready(holding) || (holding->held.count == 0 && !post_takes_new(holding->post)))
		return false;
	if (locks && would_downgrade(holding, petition->range) &&
	    desk_file_is_fenced(holding->desk, holding->file, now))
		return false;
	if (locks && !holding->lasting) {
		records_save(holding);
		return true;
	}
	if (locks)
		holding_set_anchor(holding, true);
	holding->asked = petition;
	errand_to_nas(holding,
		      &(struct errand){
			      .proc = petition->proc, .range = petition->range, .done = on_asked },
		      &petition->caller);
	return true;
}

static struct petition *
next_wait(const struct holding *holding)
{
	struct petition *first = TAILQ_FIRST(&holding->waits), *wait;

	TAILQ_FOREACH(wait, &holding->waits, entry)
		if (wait->due_at < first->due_at)
			first = wait;
	return first;
}

/* For an idle holding. Returns whether it got any further. */
static bool
step(struct holding *holding, int64_t now)
{
	struct petition *first = TAILQ_FIRST(&holding->queue), *wait;

	if (holding->unsaved && holding->post != NULL) {
		records_save(holding);
		return true;
	}
	if (holding->granted != NULL) {
		tell_of_grant(holding);
		return true;
	}
	if (is_ready(holding) && repair_step(holding, now))
		return true;
	if (first != NULL && first->proc == PROC_NLM_UNLOCK) {
		serve_unlock(holding, first, now);
		return true;
	}
	if (first != NULL)
		return ask(holding, first, now);
	wait = next_wait(holding);
	return wait != NULL && wait->due_at <= now && ask(holding, wait, now);
}

static bool
is_spent(const struct holding *holding)
{
	return holding->activity == ACTIVITY_NONE && holding->held.count == 0 &&
	       holding->surplus.count == 0 && TAILQ_EMPTY(&holding->queue) &&
	       TAILQ_EMPTY(&holding->waits);
}

static void
set_alarm(struct holding *holding, int64_t now)
{
	const struct petition *wait = next_wait(holding);
	int64_t delay = LOOK_AGAIN;
	struct timeval timeout;

	if (wait != NULL && wait->due_at > now)
		delay = wait->due_at - now;
	else if (wait == NULL && TAILQ_EMPTY(&holding->queue) &&
		 (!is_ready(holding) || holding->unchecked.count + holding->surplus.count == 0))
		return;
	timeout = clock_timeval(MIN(delay, LOOK_AGAIN));
	evtimer_add(holding->alarm, &timeout);
}

/* Nothing overtakes a grant, or a late call to lockd could wake the owner's next waiter. */
void
clerk_advance(evutil_socket_t fd, short what, void *argument)
{
	struct holding *holding = argument;
	int64_t now = clock_now();

	(void)fd, (void)what;
	while ((holding->granted == NULL && serve_urgent(holding, now)) ||
	       (holding->activity == ACTIVITY_NONE && step(holding, now)))
		continue;
	if (holding->activity != ACTIVITY_ASKING && holding->post != NULL)
		holding_set_anchor(holding, holding->held.count > 0);
	if (is_spent(holding)) {
		records_strike(holding);
		holding_free(holding);
	} else {
		set_alarm(holding, now);
	}
}

static struct petition *
find_copy(const struct holding *holding, const struct petition *model)
{
	struct petition *petition;

	TAILQ_FOREACH(petition, &holding->queue, entry)
		if (petition->proc == model->proc && asker_repeats(model->asker, petition->asker))
			break;
	return petition;
}

void
clerk_submit(struct desk *desk, struct locked_file *file, const struct owner *owner,
	     const struct petition *model)
{
	struct holding *holding = holding_find(file, owner);
	struct petition *copy = holding != NULL ? find_copy(holding, model) : NULL;
	bool lets_go = petition_lets_go(model);

	if (copy != NULL) {
		asker_free(copy->asker);
		copy->asker = model->asker;
	} else if (holding == NULL && lets_go) {
		asker_answer(model->asker, NLM4_GRANTED, NULL);
	} else if ((!lets_go && desk->petition_count >= DESK_MAX_PETITIONS) ||
		   (holding == NULL && (holding = holding_new(desk, file, owner)) == NULL)) {
		log_ratelimited("refusing a lock; held or wanted: %u, calls that wait: %u",
				desk->holding_count, desk->petition_count);
		asker_answer(model->asker, NLM4_DENIED_NOLOCKS, NULL);
	} else {
		petition_add(holding, model);
		holding_poke(holding);
	}
}
