/* The program nfsplus: picks a command and runs it. */
#include <stdio.h>
#include <string.h>

#include "proxy/cli/commands.h"
#include "proxy/config/escape.h"
#include "proxy/config/spelling.h"

static const struct command {
	const char *name;
	int (*run)(const struct options *options);
	const char *help;
} commands[] = {
	{ "status", command_status, "show the links of each export, as nfsplus-status does" },
	{ "mount-config", command_mount_config,
	  "print the drop-in for mount.nfs that fits the conf file" },
	{ 0 },
};

static void
describe(void)
{
	puts("Usage: nfsplus [-c FILE] [--json] COMMAND\n\nCommands:");
	for (const struct command *command = commands; command->name != NULL; command++)
		printf("  %-12s  %s\n", command->name, command->help);
}

int
main(int argc, char **argv)
{
	struct options options = options_parse("nfsplus", describe, argc, argv);
	const char *name = *options.operands++;
	struct spelling spelling = { .typed = name != NULL ? name : "" };

	for (const struct command *command = commands; command->name != NULL; command++) {
		if (strcmp(spelling.typed, command->name) == 0)
			options_exit(&options, command->run(&options));
		spelling_offer(&spelling, command->name);
	}
	if (name == NULL)
		options_refuse(&options, "no command given; %s", spelling_advice(&spelling));
	options_refuse(&options, "unknown command \"%s\"; %s", ESCAPED(name),
		       spelling_advice(&spelling));
}
