#include "proxy/tasks/dataset_pins.h"

#include <time.h>

#include "proxy/lib/log.h"
#include "proxy/tasks/task_json.h"

const struct export *
dataset_pins_export(const struct dataset_pins *pins, const struct dataset_name *name)
{
	const struct task_env *env = pins->env;

	for (size_t i = 0; i < env->active->config->export_count; i++)
		if (env->active->exports[i].id == name->export_id)
			return &env->active->exports[i];
	return NULL;
}

json_t *
dataset_pins_path(const struct dataset_pins *pins, const struct dataset_name *name)
{
	const char *export_name = dataset_pins_export(pins, name)->config->name;
	char path[CONFIG_MAX_PATH + 1 + PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%s", export_name,
		 name->path[0] != '\0' && strcmp(export_name, "/") != 0 ? "/" : "", name->path);
	return task_json_escape(path);
}

uint64_t
dataset_pins_loading(const struct dataset_pins *pins)
{
	const struct warmup *warmup;
	uint64_t mask = 0;

	LIST_FOREACH(warmup, &pins->warmups, entry)
		mask |= warmup->dataset_mask;
	return mask;
}

void
dataset_pins_apply(struct dataset_pins *pins)
{
	uint64_t unpinned = pins->with_lists & ~catalog_pinned(&pins->catalog);

	if (unpinned != 0)
		selection_file_remove(pins->workqueue, pins->env->active->config->state_dir,
				      unpinned);
	pins->with_lists &= ~unpinned;
	pins->generation++;
	blocks_protect(pins->env->blocks, catalog_pinned(&pins->catalog),
		       dataset_pins_loading(pins));
}

void
dataset_pins_keep_list(struct dataset_pins *pins, struct dataset_spec *dataset)
{
	if (dataset->paths.size == 0)
		return;
	pins->with_lists |= DATASET_BIT(dataset->slot);
	selection_file_write(pins->workqueue, pins->env->active->config->state_dir, dataset->slot,
			     &dataset->paths);
}

uint64_t
dataset_pins_save(struct dataset_pins *pins)
{
	dataset_pins_apply(pins);
	return state_file_save(pins->file);
}

void
dataset_pins_expire(struct dataset_pins *pins)
{
	size_t count = catalog_expire(&pins->catalog, time(NULL));

	if (count == 0)
		return;
	log_info("expired pins released: %zu", count);
	dataset_pins_save(pins);
}

/* Unpins the datasets whose exports have left the conf file, and returns their mask. */
static uint64_t
unpin_retired(struct dataset_pins *pins)
{
	struct catalog *catalog = &pins->catalog;
	struct pin_filter retired = { 0 };

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++) {
		const struct dataset_name *name = &catalog->datasets[slot].name;
		const struct export *export = dataset_pins_export(pins, name);

		if (name->path != NULL && (export == NULL || export->config->retired))
			retired.datasets |= DATASET_BIT(slot);
	}
	if (catalog_unpin(catalog, &retired, 0) > 0)
		log_warning("the pins in exports that have left the conf file are released");
	return retired.datasets;
}

void
dataset_pins_open(struct dataset_pins *pins, const struct task_env *env,
		  struct workqueue *workqueue)
{
	pins->env = env;
	pins->workqueue = workqueue;
	pins->with_lists = UINT64_MAX;
	pins->file = catalog_file_open(env->active->config->state_dir, workqueue, &pins->catalog);
	catalog_forget(&pins->catalog, unpin_retired(pins));
	dataset_pins_expire(pins);
	dataset_pins_apply(pins);
}

void
dataset_pins_release_retired(struct dataset_pins *pins)
{
	if (unpin_retired(pins) != 0)
		dataset_pins_save(pins);
}

void
dataset_pins_close(struct dataset_pins *pins)
{
	state_file_close(pins->file);
	catalog_clear(&pins->catalog);
}
