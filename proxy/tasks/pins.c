/*
 * Keeps the block cache in step with the catalog, and has the commands that list or release what is
 * in it:
 *
 *   {"command": "datasets"}
 *   {"command": "unpin", "tag": "job-1"}, or with "paths"
 */
#include <inttypes.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/tasks/ticket.h"

static const struct export *
export_of(const struct tasks *tasks, const struct dataset_name *name)
{
	const struct service *service = tasks->service;

	for (size_t i = 0; i < service->config->export_count; i++)
		if (service->exports[i].id == name->export)
			return &service->exports[i];
	return NULL;
}

json_t *
pins_path(const struct tasks *tasks, const struct dataset_name *name)
{
	const char *top = export_of(tasks, name)->config->name;
	char path[CONFIG_MAX_PATH + 1 + PATH_MAX], escaped[ESCAPE_SIZE(sizeof(path))];

	snprintf(path, sizeof(path), "%s%s%s", top,
		 name->path[0] != '\0' && strcmp(top, "/") != 0 ? "/" : "", name->path);
	return must(json_string(escape_string(escaped, sizeof(escaped), path)));
}

void
pins_apply(struct tasks *tasks)
{
	blocks_protect(tasks->service->blocks, catalog_pinned(&tasks->catalog),
		       warmups_loading(tasks));
}

void
pins_expire(struct tasks *tasks)
{
	size_t count = catalog_expire(&tasks->catalog, time(NULL));

	if (count == 0)
		return;
	log_info("pins that have expired: %zu", count);
	pins_apply(tasks);
	state_file_save(tasks->store);
}

/* Of the datasets whose exports have left the conf file. Returns their slots. */
static uint64_t
release_orphans(struct tasks *tasks)
{
	struct catalog *catalog = &tasks->catalog;
	struct pin_filter orphans = { 0 };

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++) {
		const struct dataset_name *name = &catalog->datasets[slot].name;
		const struct export *export = export_of(tasks, name);

		if (name->path != NULL && (export == NULL || export->config->retired))
			orphans.datasets |= SLOT_BIT(slot);
	}
	if (catalog_unpin(catalog, &orphans, 0) > 0)
		log_warning("the pins in exports that have left the conf file are released");
	return orphans.datasets;
}

void
pins_open(struct tasks *tasks, struct workqueue *disk)
{
	tasks->store = catalog_store_open(tasks->service->config->state_dir, disk, &tasks->catalog);
	catalog_forget(&tasks->catalog, release_orphans(tasks));
	pins_expire(tasks);
	pins_apply(tasks);
}

void
pins_release_retired(struct tasks *tasks)
{
	if (release_orphans(tasks) == 0)
		return;
	pins_apply(tasks);
	state_file_save(tasks->store);
}

static json_t *
list_pins(const struct catalog *catalog, const struct pin_filter *filter)
{
	json_t *pins = must(json_array());

	for (size_t i = 0; i < catalog->pin_count; i++) {
		const struct lease *lease = &catalog->pins[i].lease;

		if (!pin_matches(&catalog->pins[i], filter))
			continue;
		/* clang-format off */
		json_array_append_new(pins, must(json_pack("{s:s?, s:I, s:I, s:o?}",
			"tag", lease->tag[0] != '\0' ? lease->tag : NULL,
			"owner", (json_int_t)lease->owner,
			"user", (json_int_t)lease->user,
			"expires_at", lease->expires_at != 0 ? json_integer(lease->expires_at) : NULL)));
		/* clang-format on */
	}
	return pins;
}

static json_t *
describe(const struct ticket *ticket, unsigned slot)
{
	const struct catalog *catalog = &ticket->tasks->catalog;
	const struct dataset *dataset = &catalog->datasets[slot];
	struct pin_filter filter = { .datasets = SLOT_BIT(slot), .user = ticket->task.caller.uid };
	uint64_t size = dataset->size.bytes, selection = dataset->name.selection;
	uint64_t cached = MIN(ticket->census->datasets[slot].bytes, size);

	/* clang-format off */
	return must(json_pack("{s:o, s:o?, s:I, s:I, s:I, s:f, s:I, s:b, s:b, s:o}",
		"path", pins_path(ticket->tasks, &dataset->name),
		"selection", selection != 0 ? json_sprintf("%016" PRIx64, selection) : NULL,
		"files", (json_int_t)dataset->size.files,
		"bytes", (json_int_t)size,
		"cached_bytes", (json_int_t)cached,
		"cached_share", size > 0 ? (double)cached / (double)size : 1.0,
		"warmed_at", (json_int_t)dataset->warmed_at,
		"loading", (warmups_loading(ticket->tasks) & SLOT_BIT(slot)) != 0,
		"pinned", (catalog_pinned(catalog) & SLOT_BIT(slot)) != 0,
		"pins", list_pins(catalog, &filter)));
	/* clang-format on */
}

static enum step_result
list_datasets(struct ticket *ticket)
{
	uint64_t seen = catalog_seen_by(&ticket->tasks->catalog, ticket->task.caller.uid);
	json_t *datasets = must(json_array());

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		if ((seen & SLOT_BIT(slot)) != 0)
			json_array_append_new(datasets, describe(ticket, slot));
	ticket_tell(ticket, "datasets", datasets);
	return STEP_DONE;
}

const struct command datasets_command = {
	.name = "datasets",
	.steps = { step_await_loaded, step_census, list_datasets },
};

static const char *
read_unpin(struct ticket *ticket, const json_t *request)
{
	const char *tag = json_string_value(json_object_get(request, "tag"));

	if (tag == NULL && ticket->task.target_count == 1)
		return ticket->task.targets[0].cause;
	if (tag == NULL || ticket->task.target_count > 0)
		return "unpin needs a \"tag\" or one path";
	if (!tag_is_valid(tag))
		return "a tag is " TAG_RULE;
	snprintf(ticket->lease.tag, sizeof(ticket->lease.tag), "%s", tag);
	return NULL;
}

static enum step_result
unpin(struct ticket *ticket)
{
	struct catalog *catalog = &ticket->tasks->catalog;
	const struct target *target = ticket->task.targets;
	struct pin_filter filter = { .datasets = UINT64_MAX, .user = ticket->task.caller.uid };
	size_t released;

	if (target != NULL)
		filter.datasets =
			catalog_below(catalog, ticket_export(ticket, target)->id, target->path);
	else
		filter.tag = ticket->lease.tag;
	released = catalog_unpin(catalog, &filter, ticket->owner);
	ticket_tell(ticket, "released", json_integer((json_int_t)released));
	ticket_tell(ticket, "remaining", list_pins(catalog, &filter));
	if (released > 0) {
		pins_apply(ticket->tasks);
		ticket->save = state_file_save(ticket->tasks->store);
	}
	return STEP_DONE;
}

const struct command unpin_command = {
	.name = "unpin",
	.read = read_unpin,
	.steps = { unpin, step_await_saved },
};
