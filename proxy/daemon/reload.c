#include "proxy/daemon/reload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/config/mounts.h"
#include "proxy/daemon/retune.h"
#include "proxy/metrics/metrics.h"

struct asker {
	LIST_ENTRY(asker) entry;
	struct visitor *visitor;
};

LIST_HEAD(asker_list, asker);

struct reloader {
	struct daemon *daemon;
	struct jobs *jobs;

	/* Who asks during a reading may have changed the file since, and waits for the next. */
	struct asker_list served, waiting;
	bool reading, wanted;

	/* The thread's, while it reads. */
	char *file;
	struct config *config;
	struct keyring keyring;
	char *errors;
};

struct reloader *
reloader_new(struct daemon *daemon)
{
	struct reloader *reloader = NEW(struct reloader);

	reloader->daemon = daemon;
	reloader->jobs = jobs_new(daemon->base, "reload");
	reloader->file = must(strdup(daemon->config->file));
	return reloader;
}

bool
reloader_free(struct reloader *reloader)
{
	if (!jobs_free(reloader->jobs))
		return false;
	free(reloader->file);
	free(reloader);
	return true;
}

static void
forget_asker(void *argument)
{
	struct asker *asker = argument;

	LIST_REMOVE(asker, entry);
	free(asker);
}

/* Takes the reply over. */
static void
answer(struct asker_list *askers, json_t *reply)
{
	for (struct asker *asker = LIST_FIRST(askers), *next; asker != NULL; asker = next) {
		next = LIST_NEXT(asker, entry);
		visitor_reply(asker->visitor, json_incref(reply));
		free(asker);
	}
	LIST_INIT(askers);
	json_decref(reply);
}

/* The causes are lines of text that is safe to print. */
static json_t *
refuse(char *causes)
{
	json_t *lines = must(json_array());
	char *rest;

	for (char *line = strtok_r(causes, "\n", &rest); line != NULL;
	     line = strtok_r(NULL, "\n", &rest)) {
		log_error("%s", line);
		json_array_append_new(lines, json_string(line));
	}
	log_error("the conf file is not reloaded, and nothing has changed");
	return must(json_pack("{s:{s:b, s:o}}", "result", "reloaded", false, "errors", lines));
}

static bool
keeps_its_name(const struct config *old, const struct config *new, const struct succession *plan,
	       const struct config_export *export)
{
	for (size_t i = 0; i < new->export_count; i++)
		if (plan->places[i] == (size_t)(export - old->exports))
			return strcmp(new->exports[i].name, export->name) == 0;
	return false;
}

/* Programs would get ESTALE, or commands not find the export that the mount names. */
static void
check_mounts(const struct config *old, const struct config *new, const struct succession *plan,
	     FILE *causes)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;

	if (mounts == NULL && descriptors_note_error(errno))
		fprintf(causes, "%s\n", DESCRIPTORS_ADVICE);
	while (mounts != NULL && (mount = getmntent(mounts)) != NULL) {
		const char *path = mount_source_if_ours(mount, old);
		const struct config_export *export =
			path != NULL ? config_export_at(old, path) : NULL;

		if (export != NULL && !keeps_its_name(old, new, plan, export))
			fprintf(causes,
				"[export %s] is gone, or has another name or path, but is mounted "
				"on %s; unmount it first\n",
				ESCAPED(export->name), ESCAPED(mount->mnt_dir));
	}
	if (mounts != NULL)
		endmntent(mounts);
}

/* Returns what stands in the way, for the caller to free, or NULL. */
static char *
find_obstacles(struct daemon *daemon, const struct config *new, struct succession *plan)
{
	const struct config *old = daemon->config;
	char *text = NULL;
	size_t size;
	FILE *causes = must(open_memstream(&text, &size));

	if (!succession_plan(plan, old, new))
		fprintf(causes,
			"one run of nfsplusd has room for %d exports, past and present; restart "
			"it\n",
			CONFIG_MAX_EXPORTS);
	else if (!pressure_fit(new, &daemon->memory))
		fprintf(causes, "%s\n", DESCRIPTORS_ADVICE);
	else
		check_mounts(old, new, plan, causes);
	fclose(causes);
	if (size == 0)
		free(text);
	return size > 0 ? text : NULL;
}

static json_t *
report(const struct config *config, const struct succession *plan)
{
	json_t *held = must(json_array()), *warnings = must(json_array());

	for (size_t i = 0; i < config->warning_count; i++) {
		log_warning("%s", config->warnings[i]);
		json_array_append_new(warnings, json_string(config->warnings[i]));
	}
	for (size_t i = 0; i < plan->held_count; i++)
		json_array_append_new(held, json_string(plan->held[i]));
	log_info("reloaded %s", ESCAPED(config->file));
	return must(json_pack("{s:{s:b, s:o, s:o}}", "result", "reloaded", true, "needs_restart",
			      held, "warnings", warnings));
}

static void
read_file(void *argument)
{
	struct reloader *reloader = argument;

	reloader->config = config_load(reloader->file, &reloader->errors);
	if (reloader->config != NULL &&
	    !keyring_load(&reloader->keyring, reloader->config, &reloader->errors)) {
		config_free(reloader->config);
		reloader->config = NULL;
	}
}

static void
on_read(void *argument)
{
	struct reloader *reloader = argument;
	struct daemon *daemon = reloader->daemon;
	struct succession plan;
	json_t *reply;

	reloader->reading = false;
	if (reloader->config != NULL && !daemon->stopping) {
		reloader->errors = find_obstacles(daemon, reloader->config, &plan);
		/* The one change that can fail goes first. */
		if (reloader->errors == NULL)
			reloader->errors = metrics_update(daemon->metrics, reloader->config);
	}
	if (daemon->stopping) {
		reply = must(json_pack("{s:s}", "error", "nfsplusd is stopping"));
	} else if (reloader->config == NULL || reloader->errors != NULL) {
		reply = refuse(must(reloader->errors));
	} else {
		retune_daemon(daemon, reloader->config, &reloader->keyring, &plan);
		reloader->config = NULL;
		reply = report(daemon->config, &plan);
	}
	keyring_clear(&reloader->keyring);
	config_free(reloader->config);
	free(reloader->errors);
	answer(&reloader->served, reply);
	reloader_tick(reloader);
}

/* The saved metadata is loaded under the rules that it began with. */
void
reloader_tick(struct reloader *reloader)
{
	struct asker *asker;

	if (!reloader->wanted || reloader->reading || reloader->daemon->stopping ||
	    !meta_loaded(reloader->daemon->service.meta))
		return;
	while ((asker = LIST_FIRST(&reloader->waiting)) != NULL) {
		LIST_REMOVE(asker, entry);
		LIST_INSERT_HEAD(&reloader->served, asker, entry);
	}
	reloader->wanted = false;
	reloader->reading = true;
	jobs_add(reloader->jobs, read_file, on_read, reloader);
}

void
reloader_ask(struct reloader *reloader, struct visitor *visitor)
{
	if (visitor != NULL && reloader->daemon->stopping) {
		visitor_refuse(visitor, "nfsplusd is stopping");
		return;
	}
	if (visitor != NULL) {
		struct asker *asker = NEW(struct asker);

		asker->visitor = visitor;
		LIST_INSERT_HEAD(&reloader->waiting, asker, entry);
		visitor_keep(visitor, forget_asker, asker);
	}
	reloader->wanted = true;
	reloader_tick(reloader);
}
