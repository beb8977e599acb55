#include "proxy/blocks/loads.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/admit.h"
#include "proxy/blocks/brake.h"
#include "proxy/blocks/fill.h"
#include "proxy/blocks/pace.h"
#include "proxy/disks/disks.h"

/* Clients count as reading for this long after their last READ to the NAS. */
#define LIVE_MEMORY (250 * MILLISECOND)

/* However busy the links are, a load gets one call this often. */
#define TRICKLE (250 * MILLISECOND)

struct load_job {
	TAILQ_ENTRY(load_job) entry;
	struct block_stage *stage;
	struct request *request;
	uint64_t version, next; /* the offset up to which that version is cached */
	bool asked;
};

static void proceed(struct load_job *load);

static void
end(struct load_job *load, struct fill_result result)
{
	struct request *request = load->request;

	free(load);
	reply_set_status(&request->reply, result.status);
	request->cached = result.kept;
	request_complete(request, result.outcome);
}

static void
answer(struct load_job *load, nfsstat3 status, bool kept)
{
	end(load, (struct fill_result){ OUTCOME_REPLIED, status, kept });
}

static void
on_filled(void *context, struct fill_result result)
{
	struct load_job *load = context;
	struct block_stage *stage = load->stage;

	if (result.kept)
		proceed(load);
	else
		end(load, result);
	if (result.outcome == OUTCOME_REPLIED)
		loads_advance(stage);
}

static void
on_inquired(struct request *inquiry, void *context)
{
	struct fill_result result = { inquiry->outcome, reply_status(&inquiry->reply), false };

	request_free(inquiry);
	if (result.outcome == OUTCOME_REPLIED && result.status == NFS3_OK)
		proceed(context);
	else
		end(context, result);
}

static void
on_woken(struct request *request, void *load)
{
	if (request->outcome == OUTCOME_STOPPED)
		end(load, (struct fill_result){ .outcome = OUTCOME_STOPPED });
	else
		proceed(load);
}

static struct load_queue *
queue_of(const struct load_job *load)
{
	return load->request->purpose == PURPOSE_WARM ? &load->stage->warm_ups
						      : &load->stage->prefetches;
}

static bool
may_fetch(const struct block_stage *stage, enum request_purpose request_purpose)
{
	int64_t now = clock_now();

	return !disks_congested(stage->parts->disks) &&
	       (now - stage->loaded_at >= TRICKLE ||
		pace_allows(&stage->export->links, request_purpose,
			    now - stage->traffic->live_at < LIVE_MEMORY));
}

static bool
is_cancelled(const struct load_job *load)
{
	return load->request->cancelled != NULL && *load->request->cancelled;
}

/* Returns false if it has to wait for bandwidth or room. */
static bool
fetch(struct load_job *load, struct wish wish, struct lot *lot, enum staking *staking)
{
	struct block_stage *stage = load->stage;

	if (!may_fetch(stage, load->request->purpose))
		return false;
	*staking = fill_start(stage, load->request, wish, lot, on_filled, load);
	if (*staking == STAKED) {
		stage->loaded_at = clock_now();
		load->next = range_end(lot->range);
	}
	return *staking != STAKE_NO_ROOM;
}

static bool
load_range(struct load_job *load, struct range range, const struct label *label, bool its_turn)
{
	struct block_stage *stage = load->stage;
	struct request *request = load->request;
	bool warm = request->purpose == PURPOSE_WARM;

	while (load->next < range_end(range)) {
		struct wish wish = { .range = range_in_block(range, load->next, range_end(range)),
				     .label = *label,
				     .errand = FOR_KEEPS,
				     .datasets = request->dataset_mask,
				     .on_disk = warm && admit_uses_disk(stage->parts, label) };
		struct lot lot;
		enum staking staking = lot_stake(stage->parts->index, &wish, moment_now(), &lot);

		if (staking == STAKE_NO_ROOM && !warm &&
		    !admit_has_vacancy(stage->parts, label, lot.range.size)) {
			answer(load, NFS3_OK, false);
			return true;
		}
		if (staking == STAKE_NO_ROOM && !(its_turn && fetch(load, wish, &lot, &staking)))
			return false;
		if (staking == STAKED || (staking == STAKE_LOADING &&
					  stage_await(stage, lot.ticket, request, on_woken, load)))
			return true;
		if (staking == STAKE_DISKLESS)
			admit_to_disk(stage->parts, lot.range, label, URGE_FORCE);
		if (staking != STAKE_LOADING)
			load->next = range_end(staking == STAKE_DISKLESS ? lot.range : wish.range);
	}
	answer(load, NFS3_OK, true);
	return true;
}

/* Returns false if the load has to wait in its queue. */
static bool
attempt(struct load_job *load, bool its_turn)
{
	struct block_stage *stage = load->stage;
	struct request *request = load->request;
	struct file_view view;
	struct label label;
	struct range range;

	metacache_view(stage->volume, &request->call.args.handle, NULL, meta_now(), &view);
	if (view.cacheable && !file_view_is_recent(&view, meta_now()) && !load->asked) {
		load->asked = true;
		request_send_access(request, stage->stage.next, on_inquired, load);
		return true;
	}
	range = stage_range(stage, request, &view);
	if (!view.cacheable || !view.settled ||
	    (load->version != 0 && load->version != range.version)) {
		answer(load, NFS3ERR_JUKEBOX, false);
		return true;
	}
	load->version = range.version;
	label = labels_of_view(stage->parts->labels, stage->export, &view);
	return load_range(load, range, &label, its_turn);
}

static void
proceed(struct load_job *load)
{
	struct load_queue *queue = queue_of(load);

	if (!attempt(load, TAILQ_EMPTY(queue)))
		TAILQ_INSERT_TAIL(queue, load, entry);
}

void
loads_start(struct block_stage *stage, struct request *request)
{
	struct load_job *load = NEW(struct load_job);

	load->stage = stage;
	load->request = request;
	load->next = request->call.args.read.offset;
	proceed(load);
}

/* Those that wait for their user's ceiling let the others pass, and keep their places. */
static void
advance_queue(struct block_stage *stage, struct load_queue *queue)
{
	struct load_queue braked = TAILQ_HEAD_INITIALIZER(braked);
	struct load_job *load;

	while ((load = TAILQ_FIRST(queue)) != NULL) {
		TAILQ_REMOVE(queue, load, entry);
		if (stage->stopping || is_cancelled(load)) {
			end(load, (struct fill_result){ .outcome = OUTCOME_STOPPED });
		} else if (!brake_has_room(stage, load->request)) {
			TAILQ_INSERT_TAIL(&braked, load, entry);
		} else if (!may_fetch(stage, load->request->purpose) || !attempt(load, true)) {
			TAILQ_INSERT_HEAD(queue, load, entry);
			break;
		}
	}
	TAILQ_CONCAT(&braked, queue, entry);
	TAILQ_CONCAT(queue, &braked, entry);
}

void
loads_advance(struct block_stage *stage)
{
	advance_queue(stage, &stage->prefetches);
	advance_queue(stage, &stage->warm_ups);
}
