/* Asks the daemon how its links are, or which node owns what. */
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/conf_file.h"
#include "proxy/cli/control.h"
#include "proxy/cli/table.h"
#include "proxy/cli/verdict.h"
#include "proxy/cli/view_table.h"
#include "proxy/config/escape.h"

static void
print_failure(const struct options *options, const char *path, const char *cause)
{
	fprintf(stderr, "%s: no status from %s: %s\n", options->program, ESCAPED(path), cause);
	if (options->json) {
		json_t *failure = json_pack("{s:s}", "error", cause);

		command_print_json(failure);
		json_decref(failure);
	}
}

/* A view passes no judgement on the links. */
static enum verdict
verdict_of_view(const json_t *view)
{
	return json_integer_value(json_object_get(view, "format")) == STATUS_FORMAT &&
			       json_is_array(json_object_get(view, "exports"))
		       ? VERDICT_OK
		       : VERDICT_NO_ANSWER;
}

static enum verdict
show_status(const struct options *options, const char *path)
{
	char cause[CONTROL_CAUSE_SIZE];
	json_t *status =
		control_ask(path, options->view ? "view" : "status", CONTROL_TIMEOUT_MS, cause);
	enum verdict verdict = options->view ? verdict_of_view(status) : verdict_of_status(status);

	if (status == NULL)
		print_failure(options, path, cause);
	else if (verdict == VERDICT_NO_ANSWER)
		print_failure(options, path, CONTROL_UNKNOWN_FORMAT);
	else if (options->json)
		command_print_json(status);
	else if (options->view)
		view_table_print(status, stdout);
	else
		table_print(status, stdout);
	json_decref(status);
	return verdict;
}

int
command_status(const struct options *options)
{
	struct config *config;
	int code = EX_CONFIG;
	bool sound;

	options_refuse_operands(options);
	if (options->watch && options->view)
		options_refuse(options, "give --watch or --view, not both");
	/* A half-edited conf file must not hide a daemon that still runs on the old one. */
	config = conf_file_read(options, &sound);
	if (config != NULL && config->control != NULL)
		code = options->watch ? command_watch(options, config->control)
				      : (int)show_status(options, config->control);
	config_free(config);
	return code;
}
