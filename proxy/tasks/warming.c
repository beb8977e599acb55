/*
 * The commands of a warm-up of data. The client drives it, as a list of paths takes many requests:
 *
 *   {"command": "measure", "paths": [...], "warmup": 0, "selective": false}
 *   {"command": "enrol", "warmup": 7, "pin": {"tag": "job-1", "seconds": 3600}}
 *   {"command": "load", "paths": [...], "warmup": 7, "last": true}
 *
 * The first measure's result gives the number for the others. Without "warmup" it only measures.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "proxy/base/clock.h"
#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/base/plural.h"
#include "proxy/base/random.h"
#include "proxy/tasks/ticket.h"
#include "proxy/tasks/warmup.h"

#define MAX_WARMUPS 32
#define KEPT_FOR_ROOT 16
#define MAX_WARMUPS_OF_A_USER 4

/* A client has its next request ready, so one that is silent for this long is gone. */
#define PATIENCE (30 * SECOND)

#define MAX_PIN_SECONDS (INT64_C(1) << 40)

uint64_t
warmups_loading(const struct tasks *tasks)
{
	const struct warmup *warmup;
	uint64_t slots = 0;

	LIST_FOREACH(warmup, &tasks->warmups, entry)
		slots |= warmup->slots;
	return slots;
}

static void
log_outcome(const struct tasks *tasks, const struct warmup *warmup, const char *outcome)
{
	json_t *path = pins_path(tasks, &warmup->datasets[0].name);
	struct cache_usage size = { 0 };

	for (size_t i = 0; i < warmup->dataset_count; i++)
		amount_add(&size, warmup->datasets[i].size);
	log_info("warm-up of %.200s%s for uid %" PRIu32 " %s: %" PRIu64 " of %" PRIu64
		 " byte%s in %.1f s; %" PRIu64 " file%s unreadable, %" PRIu64 " changing",
		 json_string_value(path), warmup->dataset_count > 1 ? " and more" : "",
		 warmup->user, outcome, warmup->loaded_bytes, size.bytes, plural(size.bytes),
		 clock_seconds(clock_now() - warmup->started_at), warmup->unreadable,
		 plural(warmup->unreadable), warmup->changing);
	json_decref(path);
}

static void
end_warmup(struct tasks *tasks, struct warmup *warmup, const char *outcome)
{
	if (warmup->dataset_count > 0)
		log_outcome(tasks, warmup, outcome);
	LIST_REMOVE(warmup, entry);
	warmup_free(warmup);
	pins_apply(tasks);
}

void
warmups_lapse(struct tasks *tasks, int64_t now)
{
	for (struct warmup *at = LIST_FIRST(&tasks->warmups), *next; at != NULL; at = next) {
		next = LIST_NEXT(at, entry);
		if (!at->busy && now - at->idle_since >= PATIENCE)
			end_warmup(tasks, at, "was interrupted");
	}
}

static void
conclude(struct ticket *ticket, const char *outcome)
{
	end_warmup(ticket->tasks, ticket->warmup, outcome);
	ticket->warmup = NULL;
}

static void
put_down(struct ticket *ticket)
{
	if (ticket->tasks->enrolling == ticket)
		ticket->tasks->enrolling = NULL;
	if (ticket->warmup == NULL)
		return;
	ticket->warmup->busy = false;
	ticket->warmup->idle_since = clock_now();
	if (ticket->task.cancelled)
		conclude(ticket, "was interrupted");
	else if (ticket->refusal != NULL)
		conclude(ticket, "was refused");
}

static const char *
take_up(struct ticket *ticket, const json_t *request, bool enrolled)
{
	json_int_t id = json_integer_value(json_object_get(request, "warmup"));
	struct warmup *warmup;

	LIST_FOREACH(warmup, &ticket->tasks->warmups, entry) {
		if (warmup->id == id && warmup->owner == ticket->owner && !warmup->busy &&
		    warmup->user == ticket->task.caller.uid && (warmup->slots != 0) == enrolled) {
			warmup->busy = true;
			ticket->warmup = warmup;
			return NULL;
		}
	}
	return "the warm-up was paused for too long, or nfsplusd has restarted; run it again to go "
	       "on";
}

static const char *
begin_warmup(struct ticket *ticket, bool selective)
{
	struct warmup *warmup;
	unsigned all = 0, own = 0;

	LIST_FOREACH(warmup, &ticket->tasks->warmups, entry) {
		all++;
		own += warmup->owner == ticket->owner;
	}
	if (ticket->owner == 0 ? all >= MAX_WARMUPS
			       : all >= MAX_WARMUPS - KEPT_FOR_ROOT || own >= MAX_WARMUPS_OF_A_USER)
		return "too many warm-ups are running; try again once one has ended";
	ticket->warmup = warmup = NEW(struct warmup);
	warmup->id = (uint32_t)random_u64() | 1;
	warmup->owner = ticket->owner;
	warmup->user = ticket->task.caller.uid;
	warmup->busy = true;
	warmup->started_at = clock_now();
	warmup->selective = selective;
	LIST_INSERT_HEAD(&ticket->tasks->warmups, warmup, entry);
	return NULL;
}

static const char *
read_measure(struct ticket *ticket, const json_t *request)
{
	const json_t *id = json_object_get(request, "warmup");

	ticket->task.demand = NEW(struct demand);
	if (id == NULL)
		return NULL;
	if (json_integer_value(id) != 0)
		return take_up(ticket, request, false);
	return begin_warmup(ticket, json_is_true(json_object_get(request, "selective")));
}

static enum step_result
add_measures(struct ticket *ticket)
{
	const struct task *task = &ticket->task;
	struct warmup *warmup = ticket->warmup;
	struct cache_usage size = { 0 }, cached = { 0 };

	for (size_t i = 0; i < task->target_count; i++) {
		const struct target *target = &task->targets[i];

		if (target->state != TARGET_FOUND)
			continue;
		amount_add(&size, target->size);
		amount_add(&cached, (struct cache_usage){ .bytes = target->cached });
		if (warmup != NULL && !warmup_add(warmup, ticket_export(ticket, target)->id,
						  target->path, target->size))
			ticket->refusal = "the paths lie in more than 8 exports; warm them apart";
	}
	ticket_tell(ticket, "found", json_integer((json_int_t)task->progress.found));
	ticket_tell(ticket, "total_bytes", json_integer((json_int_t)size.bytes));
	ticket_tell(ticket, "cached_bytes", json_integer((json_int_t)cached.bytes));
	if (warmup == NULL)
		return STEP_DONE;
	for (size_t i = 0; i < BLOCKS_MAX_ACCOUNTS; i++) {
		amount_add(&warmup->demand.unpinned[i], task->demand->unpinned[i]);
		amount_add(&warmup->demand.missing[i], task->demand->missing[i]);
	}
	ticket_tell(ticket, "warmup", json_integer(warmup->id));
	return STEP_DONE;
}

const struct command measure_command = {
	.name = "measure",
	.asks_nas = true,
	.kind = TASK_MEASURE,
	.read = read_measure,
	.steps = { step_await_loaded, step_work, add_measures },
	.close = put_down,
};

static const char *
read_enrol(struct ticket *ticket, const json_t *request)
{
	const json_t *pin = json_object_get(request, "pin");
	const char *tag = json_string_value(json_object_get(pin, "tag"));
	json_int_t seconds = json_integer_value(json_object_get(pin, "seconds"));
	struct lease *lease = &ticket->lease;

	if (tag != NULL && !tag_is_valid(tag))
		return "a tag is " TAG_RULE;
	if (seconds < 0 || seconds > MAX_PIN_SECONDS)
		return "the time of the pin is out of range";
	lease->owner = ticket->owner;
	lease->user = ticket->task.caller.uid;
	lease->pinned = pin != NULL;
	lease->expires_at = seconds > 0 ? time(NULL) + 1 + seconds : 0; /* rounded up */
	snprintf(lease->tag, sizeof(lease->tag), "%s", tag != NULL ? tag : "");
	return take_up(ticket, request, false);
}

static enum step_result
await_turn(struct ticket *ticket)
{
	if (ticket->warmup->dataset_count == 0) {
		conclude(ticket, "found nothing");
		return STEP_END;
	}
	if (ticket->tasks->enrolling != NULL)
		return STEP_AGAIN;
	ticket->tasks->enrolling = ticket;
	return STEP_DONE;
}

static void
unmark_outdated(void *argument)
{
	const struct ticket *ticket = argument;

	blocks_unmark_outdated(ticket->tasks->service->blocks, ticket->renewed,
			       ticket->warmup->started_at);
}

/* Files that have left a dataset since it was last warmed no longer take its room. */
static enum step_result
release_outdated(struct ticket *ticket)
{
	const struct catalog *catalog = &ticket->tasks->catalog;

	for (size_t i = 0; i < ticket->warmup->dataset_count; i++)
		ticket->renewed |= catalog_named(catalog, &ticket->warmup->datasets[i].name);
	ticket->renewed &= ~warmups_loading(ticket->tasks);
	if (ticket->owner != 0)
		ticket->renewed &= ~catalog_pinned_by_others(catalog, ticket->owner);
	return ticket->renewed != 0 ? ticket_sweep(ticket, unmark_outdated) : STEP_DONE;
}

/* Pinned datasets that are still loading have been promised their room. */
static enum step_result
check_fit(struct ticket *ticket)
{
	const struct tasks *tasks = ticket->tasks;
	const struct catalog *catalog = &tasks->catalog;
	struct cache_usage own[BLOCKS_MAX_ACCOUNTS] = { 0 };
	uint64_t counted = warmup_want(ticket->warmup, catalog, ticket->census, 0, own) |
			   ~catalog_pinned(catalog);
	const struct warmup *other;
	struct capacity_error misfit;

	LIST_FOREACH(other, &tasks->warmups, entry)
		if (other->slots != 0)
			counted |= warmup_want(other, catalog, ticket->census, counted,
					       ticket->census->pinned);
	if (blocks_check_capacity(tasks->service->blocks, own, ticket->census, &misfit))
		return STEP_DONE;
	/* clang-format off */
	ticket_tell(ticket, "misfit", json_pack("{s:I, s:I, s:I, s:s, s:s*}",
						"needed_bytes", (json_int_t)(misfit.needed & INT64_MAX),
						"limit_bytes", (json_int_t)misfit.limit,
						"pinned_bytes", (json_int_t)misfit.pinned,
						"setting", misfit.setting,
						"rule", misfit.rule));
	/* clang-format on */
	conclude(ticket, "was refused as too large");
	return STEP_END;
}

static enum step_result
enrol(struct ticket *ticket)
{
	struct tasks *tasks = ticket->tasks;
	struct warmup *warmup = ticket->warmup;

	if (ticket->task.cancelled)
		return STEP_END;
	ticket->refusal = catalog_enrol(&tasks->catalog, warmup->datasets, warmup->dataset_count,
					&ticket->lease, warmups_loading(tasks), time(NULL));
	if (ticket->refusal != NULL)
		return STEP_END;
	for (size_t i = 0; i < warmup->dataset_count; i++)
		warmup->slots |= SLOT_BIT(warmup->datasets[i].slot);
	warmup->spilled = blocks_spill_count(tasks->service->blocks);
	pins_apply(tasks);
	ticket->save = state_file_save(tasks->store);
	ticket_tell(ticket, "enrolled", json_true());
	return STEP_DONE;
}

/* Marks come off when a slot is taken, not when it is freed, so a crash between leaves none. */
static void
clear_the_ground(void *argument)
{
	const struct ticket *ticket = argument;
	const struct warmup *warmup = ticket->warmup;
	struct blocks *blocks = ticket->tasks->service->blocks;
	uint64_t reused = 0;

	for (size_t i = 0; i < warmup->dataset_count; i++)
		if (warmup->datasets[i].is_new)
			reused |= SLOT_BIT(warmup->datasets[i].slot);
	if (reused != 0)
		blocks_unmark(blocks, reused);
	blocks_make_quota_room(blocks, warmup->demand.missing);
}

static enum step_result
make_way(struct ticket *ticket)
{
	return ticket_sweep(ticket, clear_the_ground);
}

const struct command enrol_command = {
	.name = "enrol",
	.read = read_enrol,
	.steps = { await_turn, release_outdated, step_census, check_fit, enrol, make_way,
		   step_await_saved },
	.close = put_down,
};

static const char *
read_load(struct ticket *ticket, const json_t *request)
{
	const char *refusal = take_up(ticket, request, true);

	ticket->last = json_is_true(json_object_get(request, "last"));
	for (size_t i = 0; refusal == NULL && i < ticket->task.target_count; i++) {
		struct target *target = &ticket->task.targets[i];
		const struct candidate *dataset;

		if (target->state != TARGET_PENDING)
			continue;
		dataset = warmup_find(ticket->warmup, ticket_export(ticket, target)->id,
				      target->path);
		if (dataset != NULL)
			target->datasets = SLOT_BIT(dataset->slot);
		else
			target->state = TARGET_GONE; /* as it was when measured */
	}
	return refusal;
}

static enum step_result
add_loads(struct ticket *ticket)
{
	const struct task *task = &ticket->task;

	ticket->warmup->loaded_bytes += task->progress.bytes;
	ticket->warmup->unreadable += task->shortfall.unreadable;
	ticket->warmup->changing += task->shortfall.changing;
	return !task->cancelled && (ticket->last || task->shortfall.no_room) ? STEP_DONE : STEP_END;
}

static enum step_result
end_loading(struct ticket *ticket)
{
	struct shortfall *shortfall = &ticket->task.shortfall;

	if (blocks_spill_count(ticket->tasks->service->blocks) != ticket->warmup->spilled)
		shortfall->no_room = true;
	if (shortfall->no_room && fd_shortage_since(ticket->warmup->started_at)) {
		ticket->refusal = FD_SHORTAGE_MESSAGE;
		return STEP_END;
	}
	conclude(ticket, shortfall->no_room ? "ran out of room" : "is done");
	return STEP_DONE;
}

const struct command load_command = {
	.name = "load",
	.asks_nas = true,
	.kind = TASK_LOAD,
	.read = read_load,
	.steps = { step_work, add_loads, step_await_barrier, end_loading },
	.close = put_down,
};
