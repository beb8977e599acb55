/*
 * The command mount-config, which prints the drop-in for mount.nfs that fits the conf file. It runs
 * on the main thread.
 */
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/drop_in.h"

static void
print_drop_in(const struct config *config, bool json)
{
	char text[DROP_IN_SIZE];

	drop_in_format(config, text);
	if (json) {
		json_t *object = json_pack("{s:i, s:s}", "port", (int)config->port, "text", text);

		command_print_json(object);
		json_decref(object);
	} else {
		fputs(text, stdout);
	}
}

int
command_mount_config(const struct cmdline *cmdline)
{
	struct config *config;
	bool valid;

	cmdline_limit_operands(cmdline, 0);
	config = cmdline_load_config(cmdline, &valid);
	/* Print nothing if the file has any error, since the error may be a misspelt "port". */
	if (valid)
		print_drop_in(config, cmdline->json);
	config_free(config);
	return valid ? EX_OK : EX_CONFIG;
}
