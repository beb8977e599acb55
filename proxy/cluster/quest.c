/*
 * A quest goes in rounds. It looks its parts up, claims those that are missing, has the ones that
 * it has won fetched, and looks again for those that other hosts have claimed. A claim is a short
 * value in the data's own place.
 */
#include "proxy/cluster/quest.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/cluster/words.h"

/* A claim soon lapses, so that a host that dies holds nobody up for long. */
#define CLAIM "-"
#define CLAIM_LIFE_MS "600"
#define RENEWAL (200 * MILLISECOND)

/* For which a claim is renewed, and a client waits for one. */
#define PATIENCE (3 * SECOND)

#define FIRST_PAUSE MILLISECOND
#define MAX_PAUSE (32 * MILLISECOND)
#define ROOM_PAUSE (200 * MILLISECOND)

/* So many hosts on a file that is too young to share wait until it is not. */
#define HERD 3

static struct edition
edition_of(const struct quest *quest)
{
	return tier_edition(quest->stage, quest->request->call.args.handle, &quest->attributes);
}

static bool
is_sharing(const struct quest *quest)
{
	return quest->request->share_mode != SHARE_MODE_NONE;
}

static unsigned
count_parts(const struct quest *quest, enum part_state state)
{
	unsigned count = 0;

	for (unsigned i = 0; i < quest->count; i++)
		count += quest->parts[i].state == state;
	return count;
}

char *
part_data(const struct part *part)
{
	struct quest *quest = part->quest;
	const struct chunk *first = quest->chunks, *last = &quest->chunks[quest->count - 1];

	if (quest->buffer == NULL)
		quest->buffer = must(buffer_new(last->offset + last->size - first->offset));
	return quest->buffer->data + (part->chunk->offset - first->offset);
}

static struct request *
dissolve(struct quest *quest)
{
	struct request *request = quest->request;

	assert(quest->commands == 0 && quest->hauls == 0);
	LIST_REMOVE(quest, entry);
	window_leave(&quest->stage->window, &quest->turn);
	event_free(quest->alarm);
	buffer_release(quest->buffer);
	free(quest);
	return request;
}

void
quest_stop(struct quest *quest)
{
	request_complete(dissolve(quest), OUTCOME_STOPPED);
}

static void
answer(struct quest *quest)
{
	struct request *request = quest->request;
	struct tier *tier = quest->stage->tier;
	uint64_t offset = request->call.args.read.offset;

	reply_set_status(&request->reply, NFS3_OK);
	reply_set_record(&request->reply, buffer_hold(quest->buffer));
	request->reply.results.read.READ3res_u.resok = (READ3resok){
		.file_attributes = { TRUE, { quest->attributes } },
		.count = quest->size,
		.eof = offset + quest->size == quest->attributes.size,
		.data = { quest->size, quest->buffer->data + (offset - quest->chunks[0].offset) },
	};
	if (quest->fetched) {
		tier->misses++;
		request->fetched_indirectly = true;
	} else {
		tier->hits++;
		tier->hit_bytes += quest->size;
		request->trace.source = SOURCE_CLUSTER;
	}
	request_complete(dissolve(quest), OUTCOME_REPLIED);
}

static void
report_sharing(struct quest *quest)
{
	nfsstat3 status = quest->status;

	quest->request->cached = !quest->failed;
	request_complete_with_status(dissolve(quest), status);
}

static void
on_passed(struct request *request, void *context)
{
	struct tier_stage *stage = context;

	if (request_succeeded(request))
		stage->bare_replies = reply_attributes(&request->reply, request->call.proc) == NULL;
	request_complete(request, request->outcome);
}

static void
conclude(struct quest *quest)
{
	struct tier_stage *stage = quest->stage;

	if (quest->refused) {
		request_complete(dissolve(quest), OUTCOME_REPLIED);
	} else if (is_sharing(quest)) {
		report_sharing(quest);
	} else if (quest->failed) {
		stage->tier->misses++;
		request_submit(dissolve(quest), stage->stage.next, on_passed, stage);
	} else {
		answer(quest);
	}
}

/* A client's READ then goes to the NAS as it is. */
void
quest_fail(struct quest *quest, nfsstat3 status)
{
	if (!quest->failed)
		quest->status = status;
	quest->failed = true;
	window_leave(&quest->stage->window, &quest->turn);
}

/* Without the engine. */
static void
go_alone(struct part *part)
{
	part->state = PART_TO_FETCH;
	part->lodging = LODGING_NONE;
	if (is_sharing(part->quest))
		quest_fail(part->quest, TIER_UNREACHED);
}

static void
end_command(struct quest *quest)
{
	quest->commands--;
	quest_advance(quest);
}

static enum part_state
judge_value(const struct part *part, const redisReply *reply)
{
	const struct chunk *chunk = part->chunk;
	bool measured = reply->type == REDIS_REPLY_INTEGER;
	size_t size = measured ? (size_t)reply->integer : reply->len;

	if (reply->type == REDIS_REPLY_NIL || (measured && size == 0))
		return PART_MISSING;
	if (size == strlen(CLAIM))
		return PART_AWAITED;
	if (size == chunk->size + SEAL_OVERHEAD &&
	    (measured || seal_open(&chunk->seal, chunk->key, reply->str, size, part_data(part))))
		return PART_DONE;
	part->quest->stage->tier->rejected++;
	log_ratelimited(
		"the cluster's engine has data that is not genuine; it is replaced from the NAS");
	return PART_SPOILT;
}

/* A warm-up asks only for sizes. */
static uint32_t
weight_of(const struct part *part)
{
	return is_sharing(part->quest) ? 0 : part->chunk->size;
}

static void
on_looked_up(void *context, const redisReply *reply)
{
	struct part *part = context;

	window_give_back(&part->quest->stage->window, weight_of(part));
	if (reply != NULL && (is_sharing(part->quest) ? reply->type == REDIS_REPLY_INTEGER
						      : reply->type == REDIS_REPLY_STRING ||
								reply->type == REDIS_REPLY_NIL))
		part->state = judge_value(part, reply);
	else
		go_alone(part);
	end_command(part->quest);
}

/* A reader takes what is read ahead in order, and so feels only the line's pace, not its length. */
static int64_t
longest_turn(const struct quest *quest)
{
	int64_t brief = 2 * quest->stage->tier->cluster->timeout;

	return quest->request->purpose == PURPOSE_CLIENT ? brief : MAX(brief, PATIENCE);
}

/* Returns false while it waits for its turn. */
static bool
look_up(struct quest *quest, int64_t now)
{
	struct window *window = &quest->stage->window;
	bool admitted = is_sharing(quest) || window_admits(window, &quest->turn, now);

	if (!admitted && now - quest->turn.since < longest_turn(quest))
		return false;
	window_leave(window, &quest->turn);
	for (struct part *part = quest->parts; part < quest->parts + quest->count; part++) {
		const char *key = part->chunk->key;

		if (part->state != PART_UNKNOWN)
			continue;
		if (admitted && SEND_WORDS(quest->stage->client, on_looked_up, part, key,
					   is_sharing(quest) ? "STRLEN" : "GET", key)) {
			quest->commands++;
			window_take(window, weight_of(part));
		} else {
			go_alone(part);
		}
	}
	return true;
}

static void
on_claimed(void *context, const redisReply *reply)
{
	struct part *part = context;

	if (reply != NULL && reply->type == REDIS_REPLY_STATUS) {
		part->state = PART_TO_FETCH;
		part->claimed = true;
	} else if (reply != NULL && reply->type == REDIS_REPLY_NIL) {
		part->state = PART_AWAITED;
	} else {
		go_alone(part);
	}
	end_command(part->quest);
}

static void
claim(struct part *part, enum lodging lodging)
{
	struct quest *quest = part->quest;
	const char *key = part->chunk->key;

	part->lodging = lodging;
	if (part->state == PART_SPOILT || lodging == LODGING_NONE)
		part->state = PART_TO_FETCH;
	else if (SEND_WORDS(quest->stage->client, on_claimed, part, key, "SET", key, CLAIM, "NX",
			    "PX", CLAIM_LIFE_MS))
		quest->commands++;
	else
		go_alone(part);
}

static bool
is_lacking(const struct part *part)
{
	return part->state == PART_MISSING || part->state == PART_SPOILT;
}

static void
look_again(struct quest *quest, int64_t when)
{
	for (struct part *part = quest->parts; part < quest->parts + quest->count; part++)
		if (is_lacking(part) || part->state == PART_AWAITED)
			part->state = PART_UNKNOWN;
	quest->resume_at = when;
}

/* The version existed when the first of the crowd saw it. */
static void
on_counted(struct crowd *crowd)
{
	struct quest *quest = CONTAINER_OF(crowd, struct quest, crowd);

	quest->settled |= crowd->age >= quest->margin;
	end_command(quest);
}

static enum lodging
vacancy_for(const struct part *part)
{
	return room_lodging(
		engine_fullness(part->quest->stage->tier->cluster->engine, part->chunk->key));
}

/* Returns whether the crowd is being counted. */
static bool
count_crowd(struct quest *quest)
{
	struct edition edition = edition_of(quest);
	bool matters = !quest->settled;

	for (unsigned i = 0; i < quest->count; i++)
		matters |= vacancy_for(&quest->parts[i]) == LODGING_PASSING;
	if (quest->counted || !matters || quest->attributes.size < CROWD_MIN_SIZE)
		return false;
	quest->counted = true;
	quest->commands = crowd_join(&quest->crowd, quest->stage->client, &edition,
				     quest->stage->tier->cluster->run, on_counted);
	return quest->commands > 0;
}

static enum lodging
lodge(const struct part *part, int64_t now)
{
	struct quest *quest = part->quest;
	struct tier_stage *stage = quest->stage;
	enum lodging vacancy = vacancy_for(part);

	if (!quest->settled || stage->bare_replies)
		return LODGING_NONE;
	if (vacancy == LODGING_STAYING)
		return vacancy;
	reaper_want(&stage->reaper, part->chunk->key, part->chunk->size, stage->tier->cluster->keep,
		    now);
	if (quest->crowd.hosts > 1 && vacancy == LODGING_PASSING)
		return vacancy;
	stage->tier->not_admitted++;
	return LODGING_NONE;
}

static void
supply_client(struct quest *quest, int64_t now)
{
	if (count_crowd(quest))
		return;
	if (!quest->settled && quest->crowd.hosts >= HERD && !quest->rested &&
	    quest->margin - quest->crowd.age <= PATIENCE) {
		quest->rested = true;
		quest->counted = false;
		look_again(quest, now + quest->margin - quest->crowd.age + 10 * MILLISECOND);
		quest->began_at = quest->resume_at;
		return;
	}
	for (struct part *part = quest->parts; part < quest->parts + quest->count; part++)
		if (is_lacking(part))
			claim(part, lodge(part, now));
}

/* Its parts lie in one block, and so on one node. */
static void
supply_warm_up(struct quest *quest, int64_t now)
{
	struct tier_stage *stage = quest->stage;

	if (quest->request->share_mode == SHARE_MODE_CHECK) {
		quest_fail(quest, NFS3_OK);
	} else if (!quest->settled) {
		quest_fail(quest, NFS3ERR_JUKEBOX);
	} else if (vacancy_for(quest->parts) == LODGING_STAYING) {
		for (struct part *part = quest->parts; part < quest->parts + quest->count; part++)
			if (is_lacking(part))
				claim(part, LODGING_STAYING);
	} else {
		reaper_want(&stage->reaper, quest->chunks[0].key, quest->size,
			    stage->tier->cluster->keep, now);
		if (reaper_is_hopeful(&stage->reaper, now) && !*quest->request->cancelled)
			look_again(quest, now + ROOM_PAUSE);
		else
			quest_fail(quest, NFS3_OK);
	}
}

static void
await_others(struct quest *quest, int64_t now)
{
	enum share_mode share_mode = quest->request->share_mode;

	if (share_mode == SHARE_MODE_CHECK) {
		quest_fail(quest, NFS3_OK);
	} else if (share_mode == SHARE_MODE_FIRST_PASS || now - quest->began_at >= PATIENCE) {
		for (struct part *part = quest->parts; part < quest->parts + quest->count; part++)
			if (part->state == PART_AWAITED)
				part->state = share_mode == SHARE_MODE_FIRST_PASS ? PART_DONE
										  : PART_SPOILT;
	} else {
		quest->stage->tier->waits += !quest->waited;
		quest->waited = true;
		quest->pause = MIN(MAX(2 * quest->pause, FIRST_PAUSE), MAX_PAUSE);
		look_again(quest, now + quest->pause);
	}
}

/* Then there is no reason to fetch more than was asked. */
static bool
gains_nothing(const struct quest *quest)
{
	for (unsigned i = 0; i < quest->count; i++)
		if (quest->parts[i].state != PART_TO_FETCH ||
		    quest->parts[i].lodging != LODGING_NONE)
			return false;
	return true;
}

/* With no command in flight. Returns whether there may be another step to take now. */
static bool
take_step(struct quest *quest, int64_t now)
{
	if (count_parts(quest, PART_MISSING) + count_parts(quest, PART_SPOILT) > 0)
		(is_sharing(quest) ? supply_warm_up : supply_client)(quest, now);
	else if (gains_nothing(quest))
		quest_fail(quest, NFS3_OK);
	else if (count_parts(quest, PART_TO_FETCH) > 0)
		haul_parts(quest);
	else if (count_parts(quest, PART_AWAITED) > 0)
		await_others(quest, now);
	else if (count_parts(quest, PART_UNKNOWN) > 0 && now >= quest->resume_at)
		return look_up(quest, now);
	else
		return false;
	return true;
}

static void
renew_claims(struct quest *quest, int64_t now)
{
	if (now - quest->renewed_at < RENEWAL || now - quest->began_at >= PATIENCE)
		return;
	quest->renewed_at = now;
	for (const struct part *part = quest->parts; part < quest->parts + quest->count; part++)
		if (part->claimed)
			SEND_WORDS(quest->stage->client, NULL, NULL, part->chunk->key, "PEXPIRE",
				   part->chunk->key, CLAIM_LIFE_MS);
}

static void
set_alarm(struct quest *quest, int64_t now)
{
	int64_t due = quest->renewed_at + RENEWAL;
	struct timeval delay;

	if (due <= now)
		due = now + RENEWAL;
	if (quest->resume_at > now)
		due = MIN(due, quest->resume_at);
	delay = clock_timeval(due - now);
	evtimer_add(quest->alarm, &delay);
}

static void
on_alarm(evutil_socket_t fd, short what, void *argument)
{
	struct quest *quest = argument;
	int64_t now = clock_now();

	(void)fd, (void)what;
	renew_claims(quest, now);
	while (quest->commands == 0 && !quest->failed && take_step(quest, now))
		continue;
	if (quest->commands > 0 || quest->hauls > 0 ||
	    (!quest->failed && count_parts(quest, PART_DONE) < quest->count)) {
		set_alarm(quest, now);
		return;
	}
	for (unsigned i = 0; i < quest->count; i++)
		part_disclaim(&quest->parts[i]);
	conclude(quest);
}

/* From the event loop, so that no reply recurses, and nothing starts once the loop has ended. */
void
quest_advance(struct quest *quest)
{
	if (quest->commands == 0)
		event_active(quest->alarm, EV_TIMEOUT, 0);
}

void
quest_start(struct tier_stage *stage, struct request *request, const struct file_view *view)
{
	const READ3args *args = &request->call.args.read;
	struct quest *quest = NEW(struct quest);
	struct edition edition;

	quest->stage = stage;
	quest->request = request;
	quest->attributes = view->attributes;
	quest->settled = view->settled;
	quest->margin = view->margin;
	quest->recalls = recall_count(stage, &args->file);
	quest->size =
		(uint32_t)MIN(MIN(args->count, BLOCK_SIZE), view->attributes.size - args->offset);
	edition = edition_of(quest);
	quest->count = chunks_of(&edition, args->offset, quest->size, quest->chunks);
	for (unsigned i = 0; i < quest->count; i++)
		quest->parts[i] = (struct part){ .quest = quest, .chunk = &quest->chunks[i] };
	quest->alarm = quest->turn.alarm = must(evtimer_new(stage->base, on_alarm, quest));
	quest->began_at = quest->renewed_at = clock_now();
	LIST_INSERT_HEAD(&stage->quests, quest, entry);
	quest_advance(quest);
}
