#include "proxy/cli/drop_in.h"

#include <stdlib.h>
#include <sysexits.h>

#include "proxy/cli/commands.h"
#include "proxy/lib/memory.h"

/* local.mk makes this format string from nfsplus.conf.in. */
static const char template[] =
#include "proxy/cli/drop_in.inc"
	;

char *
drop_in_format(const struct config *config)
{
	char *text;

	if (asprintf(&text, template, config->port, config->locks == LOCKS_NAS ? "True" : "False",
		     config->control != NULL ? config->control : CONFIG_DEFAULT_CONTROL) < 0)
		must(NULL);
	return text;
}

int
command_mount_config(struct cmdline *cmdline)
{
	char *text;

	cmdline_limit_operands(cmdline, 0);
	/* Print nothing if the file has any error, since the error may be a misspelt "port". */
	cmdline_load_config(cmdline, CONF_ERRORS_EXIT);
	text = drop_in_format(cmdline->config);
	if (cmdline->json)
		command_print_json(json_pack("{s:i, s:s, s:i}", "port", (int)cmdline->config->port,
					     "text", text, "read_ahead_kb", MOUNT_READ_AHEAD_KB));
	else
		fputs(text, stdout);
	free(text);
	return EX_OK;
}
