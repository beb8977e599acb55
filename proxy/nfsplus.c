/* The program nfsplus. It looks the command up, checks its options, and runs it. */
#include <stdio.h>
#include <string.h>

#include "proxy/cli/commands.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/spelling.h"

#define TASK_OPTIONS (OPTION_USER | OPTION_TIMEOUT)
#define PATH_OPTIONS (TASK_OPTIONS | OPTION_LIST)
#define TRACE_OPTIONS (OPTION_USER | OPTION_TIMEOUT | OPTION_PATH | OPTION_SAVE_LIST)
#define WARM_OPTIONS                                                                               \
	(PATH_OPTIONS | OPTION_CLUSTER | OPTION_CHECK | OPTION_MIN | OPTION_BACKGROUND |           \
	 OPTION_PIN | OPTION_PIN_FOR | OPTION_METADATA_ONLY)

static const struct cli_command {
	const char *name;
	int (*run)(struct cmdline *cmdline);
	unsigned options; /* the set of enum cmdline_option that the command accepts */
	const char *help;
} commands[] = {
	{ "status", command_status, COMMAND_STATUS_OPTIONS,
	  "show the links of each export, as nfsplus-status does" },
	{ "warm", command_warm, WARM_OPTIONS, "load everything below each PATH into the cache" },
	{ "datasets", command_datasets, TASK_OPTIONS,
	  "list what is warmed or pinned, and how much is cached" },
	{ "unpin", command_unpin, TASK_OPTIONS,
	  "release the pins at or below each PATH, or with each TAG" },
	{ "trace", command_trace, TRACE_OPTIONS,
	  "show each call as it is answered; only root may" },
	{ "profile", command_trace, TRACE_OPTIONS,
	  "summarize the calls by procedure, user and directory" },
	{ "refresh", command_on_paths, PATH_OPTIONS | OPTION_CLUSTER,
	  "revalidate everything below each PATH, keeping what is unchanged" },
	{ "drop", command_on_paths, PATH_OPTIONS,
	  "remove everything below each PATH from the cache" },
	{ "reload", command_on_daemon, 0, "check the conf file, and apply it" },
	{ "drain", command_on_server, OPTION_TIMEOUT,
	  "stop using a SERVER, and wait until nothing depends on it" },
	{ "resume", command_on_server, 0, "use a drained SERVER again" },
	{ "declare-dead", command_on_server, 0,
	  "stop waiting for the calls that a SERVER may still carry out" },
	{ "recheck-nodes", command_on_daemon, 0,
	  "forget that the nodes of a NAS were not coherent" },
	{ "doctor", command_doctor, 0, "check the set-up, and say how to fix what it finds" },
	{ "init", command_init, OPTION_WRITE | OPTION_EXPORT | OPTION_SET,
	  "check a NAS's links, and print the conf file and the line for fstab" },
	{ "mount-config", command_mount_config, 0,
	  "print the drop-in for mount.nfs that fits the conf file" },
	{ "tune-mounts", command_tune_mounts, 0,
	  "set the kernel's read-ahead on each mount, as udev does for new ones" },
	{ 0 },
};

static void
print_usage(void)
{
	puts("Usage: nfsplus [-c FILE] [--json] COMMAND [PATH...]\n\nCommands:");
	for (const struct cli_command *command = commands; command->name != NULL; command++)
		printf("  %-12s  %s\n", command->name, command->help);
	puts("\nOptions of status:\n"
	     "  --mounted        only the exports that are mounted here\n"
	     "  --view           which node owns which directory\n"
	     "  --watch          keep it on screen, with recent rates, latency and users\n"
	     "\nA PATH lies under a mount, or is like /data/imagenet. Options for paths:\n"
	     "  --list FILE      more paths, one a line; - is standard input\n"
	     "  --user NAME      act for this user, or UID[:GID]; only root may\n"
	     "  --timeout TIME   give up after this long, such as 10m\n"
	     "\nOptions of trace and profile:\n"
	     "  --user NAME      only the calls of this user\n"
	     "  --path PATH      only the calls at or below it\n"
	     "  --timeout TIME   end after this long; Ctrl-C ends them too\n"
	     "  --save-list FILE write the files that were read, in order, for warm --list\n"
	     "\nOptions of refresh:\n"
	     "  --cluster        on every host of the cluster; only root may\n"
	     "\nOptions of warm:\n"
	     "  --pin[=TAG]      keep it cached until it is unpinned\n"
	     "  --pin-for TIME   pin it, for this long at most\n"
	     "  --background     return once it is known to fit, and go on loading\n"
	     "  --check          load nothing, and say how much is cached\n"
	     "  --min SHARE      with --check, exit with 7 below this, such as 95%\n"
	     "  --cluster        load it into the shared tier; only root may\n"
	     "  --metadata-only  names, attributes and access, and no file data\n"
	     "\ninit takes NAS:/PATH and a directory, or only the directory of a direct mount or\n"
	     "an autofs map. NAS is a list of addresses, ranges and names. Its options:\n"
	     "  --write          write the files, and keep a copy of each old one\n"
	     "  --export PATH    the name of the section, in place of the path on the NAS\n"
	     "  --set SETTING    one more line for the section, such as tls=yes");
}

/* Exits if an option is not one of this command's, and names the commands that do accept it. */
static void
check_options(const struct cmdline *cmdline, const struct cli_command *command)
{
	const struct option *option = cmdline_unexpected_option(cmdline, command->options);
	char names[256] = "";

	if (option == NULL)
		return;
	for (const struct cli_command *other = commands; other->name != NULL; other++) {
		size_t used = strlen(names);

		if ((other->options & (unsigned)option->val) != 0)
			snprintf(names + used, sizeof(names) - used, "%s%s", used > 0 ? ", " : "",
				 other->name);
	}
	cmdline_usage_error(cmdline, "--%s is for %s; %s does not take it", option->name, names,
			    command->name);
}

int
main(int argc, char **argv)
{
	struct cmdline cmdline = cmdline_parse("nfsplus", print_usage, argc, argv);
	const char *name = *cmdline.operands++;
	struct spelling spelling = { .typed = name != NULL ? name : "" };

	for (const struct cli_command *command = commands; command->name != NULL; command++) {
		if (strcmp(spelling.typed, command->name) == 0) {
			cmdline.command = command->name;
			check_options(&cmdline, command);
			cmdline_exit(&cmdline, command->run(&cmdline));
		}
		spelling_add_candidate(&spelling, command->name);
	}
	if (name == NULL)
		cmdline_usage_error(&cmdline, "no command given; %s", spelling_hint(&spelling));
	cmdline_usage_error(&cmdline, "unknown command \"%s\"; %s", ESCAPED(name),
			    spelling_hint(&spelling));
}
