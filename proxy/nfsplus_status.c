/* The program nfsplus-status, which does the same as "nfsplus status". */
#include <stdio.h>

#include "proxy/cli/commands.h"

static void
print_usage(void)
{
	puts("Usage: nfsplus-status [-c FILE] [--json] [--mounted | --view | --watch]\n"
	     "\n"
	     "Shows the links of each export. Exits 0 when all are up or drained, 1 when some\n"
	     "are not, 2 when an export has none up, and 3 when nfsplusd does not answer.\n"
	     "\n"
	     "With --mounted, shows and judges only the exports that are mounted here.\n"
	     "With --view, shows which node owns which directory, and exits 0 or 3.\n"
	     "With --watch, shows recent rates, latency and users each second; q ends it.");
}

int
main(int argc, char **argv)
{
	struct cmdline cmdline = cmdline_parse("nfsplus-status", print_usage, argc, argv);
	const struct option *option = cmdline_unexpected_option(&cmdline, COMMAND_STATUS_OPTIONS);

	if (option != NULL)
		cmdline_usage_error(&cmdline, "--%s is for other commands of nfsplus",
				    option->name);
	cmdline_exit(&cmdline, command_status(&cmdline));
}
