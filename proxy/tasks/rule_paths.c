#include "proxy/tasks/rule_paths.h"

#include <stdlib.h>

#include "nfs/path.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/task_json.h"

#define FILE_NAME "rules.json"
#define FORMAT 1

static const char *
real_path_of(const struct rule_path *rule)
{
	return rule->real != NULL ? rule->real : rule->written;
}

/* A rule that names the directory itself wins, and otherwise the first one. */
static bool
is_shadowed(const struct rule_paths *paths, const struct config *config, size_t index)
{
	const char *real = paths->rules[index].real;

	for (size_t i = 0; real != NULL && i < paths->count; i++)
		if ((i < index || paths->rules[i].real == NULL) &&
		    config->rules[i].export == config->rules[index].export &&
		    strcmp(real_path_of(&paths->rules[i]), real) == 0)
			return true;
	return false;
}

void
rule_paths_apply(struct rule_paths *paths, struct config *config)
{
	for (size_t i = 0; i < paths->count; i++) {
		struct rule_path *rule = &paths->rules[i];

		rule->shadowed = is_shadowed(paths, config, i);
		free(config->rules[i].path);
		config->rules[i].path =
			must(strdup(rule->shadowed ? rule->written : real_path_of(rule)));
	}
	paths->changed = false;
}

static void
free_rules(struct rule_paths *paths)
{
	for (size_t i = 0; i < paths->count; i++) {
		free(paths->rules[i].written);
		free(paths->rules[i].real);
	}
	free(paths->rules);
	paths->rules = NULL;
	paths->count = 0;
}

void
rule_paths_adopt(struct rule_paths *paths, struct config *config)
{
	struct rule_path *rules = must(calloc(config->rule_count + 1, sizeof(*rules)));

	for (size_t i = 0; i < config->rule_count; i++) {
		const char *export_name = config->exports[config->rules[i].export].name;

		rules[i].written = must(strdup(config->rules[i].path));
		for (const struct rule_path *old = paths->rules;
		     old != NULL && old < paths->rules + paths->count && rules[i].real == NULL;
		     old++)
			if (old->real != NULL && strcmp(old->written, rules[i].written) == 0 &&
			    path_below(old->real, export_name) != NULL)
				rules[i].real = must(strdup(old->real));
	}
	free_rules(paths);
	paths->rules = rules;
	paths->count = config->rule_count;
	paths->generation++;
	rule_paths_apply(paths, config);
}

void
rule_paths_set_real(struct rule_paths *paths, size_t index, const char *real)
{
	struct rule_path *rule = &paths->rules[index];

	if (real == NULL)
		real = rule->written;
	if (strcmp(real, real_path_of(rule)) == 0)
		return;
	free(rule->real);
	rule->real = strcmp(real, rule->written) != 0 ? must(strdup(real)) : NULL;
	paths->changed = true;
	state_file_save(paths->file);
}

enum rule_state
rule_path_state(const struct rule_path *rule, const char **reason)
{
	*reason = rule->shadowed ? "it leads to the directory of another rule" : rule->reason;
	return rule->shadowed ? RULE_MATCHES_NOTHING : rule->state;
}

static char *
encode_paths(const void *context)
{
	const struct rule_paths *paths = context;
	json_t *list = must(json_array());

	for (const struct rule_path *rule = paths->rules; rule < paths->rules + paths->count;
	     rule++)
		if (rule->real != NULL)
			json_array_append_new(
				list, must(json_pack("{s:o, s:o}", "path",
						     task_json_escape(rule->written), "real_path",
						     task_json_escape(rule->real))));
	return state_file_encode(FORMAT, must(json_pack("{s:o}", "rules", list)), 1);
}

static const char *
parse_paths(void *context, json_t *root)
{
	struct rule_paths *paths = context;
	json_t *list = json_object_get(root, "rules"), *json;
	char written[1 + PATH_MAX] = "/", real[1 + PATH_MAX] = "/";
	size_t i;

	if (!json_is_array(list))
		return "it lists no rules";
	paths->rules = must(calloc(json_array_size(list) + 1, sizeof(*paths->rules)));
	json_array_foreach(list, i, json) {
		if (!task_json_unescape(json_object_get(json, "path"), written + 1) ||
		    !task_json_unescape(json_object_get(json, "real_path"), real + 1) ||
		    strlen(real) >= PATH_MAX) {
			free_rules(paths);
			return "a rule in it is not valid";
		}
		paths->rules[paths->count++] = (struct rule_path){ .written = must(strdup(written)),
								   .real = must(strdup(real)) };
	}
	return NULL;
}

struct rule_paths *
rule_paths_open(struct config *config, struct workqueue *workqueue)
{
	static const struct state_file_type type = {
		.format = FORMAT,
		.parse = parse_paths,
		.encode = encode_paths,
		.policy = STATE_FILE_WARN,
		.consequence = "rules follow their symbolic links once the NAS answers",
	};
	struct rule_paths *paths = NEW(struct rule_paths);

	paths->file = state_file_open(config->state_dir, FILE_NAME, &type, workqueue, paths);
	rule_paths_adopt(paths, config);
	return paths;
}

void
rule_paths_close(struct rule_paths *paths)
{
	state_file_close(paths->file);
	free_rules(paths);
	free(paths);
}
