#include "proxy/cli/cmdline.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/pin_tag.h"
#include "proxy/lib/quantity.h"

#define COMMON_OPTIONS                                                                             \
	"\nOptions:\n"                                                                             \
	"  -c FILE       the conf file, in place of " CONFIG_DEFAULT_FILE "\n"                     \
	"  --json        print JSON\n"                                                             \
	"  -h, --help    print this help\n"                                                        \
	"  --version     print the version\n"

static const struct option long_options[] = {
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "view", no_argument, NULL, OPTION_VIEW },
	{ "watch", no_argument, NULL, OPTION_WATCH },
	{ "mounted", no_argument, NULL, OPTION_MOUNTED },
	{ "list", required_argument, NULL, OPTION_LIST },
	{ "user", required_argument, NULL, OPTION_USER },
	{ "path", required_argument, NULL, OPTION_PATH },
	{ "save-list", required_argument, NULL, OPTION_SAVE_LIST },
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
	{ "metadata-only", no_argument, NULL, OPTION_METADATA_ONLY },
	{ "cluster", no_argument, NULL, OPTION_CLUSTER },
	{ "check", no_argument, NULL, OPTION_CHECK },
	{ "min", required_argument, NULL, OPTION_MIN },
	{ "background", no_argument, NULL, OPTION_BACKGROUND },
	{ "pin", optional_argument, NULL, OPTION_PIN },
	{ "pin-for", required_argument, NULL, OPTION_PIN_FOR },
	{ "write", no_argument, NULL, OPTION_WRITE },
	{ "export", required_argument, NULL, OPTION_EXPORT },
	{ "set", required_argument, NULL, OPTION_SET },
	{ "help", no_argument, NULL, OPTION_HELP },
	{ "version", no_argument, NULL, OPTION_VERSION },
	{ 0 },
};

void
cmdline_usage_error(const struct cmdline *cmdline, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s: ", cmdline->program);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, "\nTry \"%s --help\".\n", cmdline->program);
	exit(EX_USAGE);
}

void
cmdline_limit_operands(const struct cmdline *cmdline, size_t max_count)
{
	for (size_t i = 0; cmdline->operands[i] != NULL; i++)
		if (i == max_count)
			cmdline_usage_error(cmdline, "unexpected argument \"%s\"",
					    ESCAPED(cmdline->operands[i]));
}

const struct option *
cmdline_unexpected_option(const struct cmdline *cmdline, unsigned accepted)
{
	unsigned unexpected = cmdline->given & ~(accepted | OPTION_JSON);

	for (const struct option *option = long_options; option->name != NULL; option++)
		if ((unexpected & (unsigned)option->val) != 0)
			return option;
	return NULL;
}

void
cmdline_require_paths(const struct cmdline *cmdline)
{
	if (cmdline->operands[0] == NULL && cmdline->list_file == NULL)
		cmdline_usage_error(cmdline, "%s needs a PATH, or --list FILE", cmdline->command);
}

void
cmdline_exit(const struct cmdline *cmdline, int status)
{
	if (fflush(stdout) != 0 || ferror(stdout)) {
		fprintf(stderr, "%s: cannot write the output: %m\n", cmdline->program);
		exit(EX_IOERR);
	}
	exit(status);
}

static uint64_t
parse_time(const struct cmdline *cmdline, const char *name, const char *text)
{
	uint64_t time;

	if (!quantity_parse(QUANTITY_TIME, text, &time) || time == 0)
		cmdline_usage_error(
			cmdline, "%s: \"%s\" is not valid; give a time above 0, such as 90s or 10m",
			name, ESCAPED(text));
	return time;
}

static uint64_t
parse_min(const struct cmdline *cmdline, const char *text)
{
	uint64_t share;

	if (!quantity_parse(QUANTITY_SHARE, text, &share) || share > QUANTITY_WHOLE)
		cmdline_usage_error(cmdline,
				    "--min: \"%s\" is not valid; give a share such as 95%%",
				    ESCAPED(text));
	return share;
}

struct cmdline
cmdline_parse(const char *program, void (*print_usage)(void), int argc, char **argv)
{
	struct cmdline cmdline = { .program = program };
	int option;

	while ((option = getopt_long(argc, argv, ":c:h", long_options, NULL)) != -1) {
		const char letter[] = { '-', (char)optopt, '\0' };

		if (option >= OPTION_JSON)
			cmdline.given |= (unsigned)option;
		switch (option) {
		case 'c':
			cmdline.config_file = optarg;
			break;
		case OPTION_LIST:
			if (cmdline.list_file != NULL)
				cmdline_usage_error(&cmdline,
						    "--list is given twice; join the lists");
			cmdline.list_file = optarg;
			break;
		case OPTION_USER:
			cmdline.user = optarg;
			break;
		case OPTION_PATH:
			if (cmdline.path != NULL)
				cmdline_usage_error(&cmdline, "--path is given twice; give one");
			cmdline.path = optarg;
			break;
		case OPTION_SAVE_LIST:
			cmdline.saved_list = optarg;
			break;
		case OPTION_TIMEOUT:
			cmdline.timeout = parse_time(&cmdline, "--timeout", optarg);
			break;
		case OPTION_MIN:
			cmdline.min_share = parse_min(&cmdline, optarg);
			break;
		case OPTION_PIN:
			if (optarg != NULL && !pin_tag_is_valid(optarg))
				cmdline_usage_error(
					&cmdline,
					"--pin: \"%s\" is not valid; a tag is " PIN_TAG_RULE,
					ESCAPED(optarg));
			cmdline.pin_tag = optarg;
			break;
		case OPTION_PIN_FOR:
			cmdline.pin_for = parse_time(&cmdline, "--pin-for", optarg);
			break;
		case OPTION_EXPORT:
			cmdline.export = optarg;
			break;
		case OPTION_SET:
			if (cmdline.setting_count == CMDLINE_MAX_SETTINGS)
				cmdline_usage_error(&cmdline, "--set is given too often");
			cmdline.settings[cmdline.setting_count++] = optarg;
			break;
		case 'h':
		case OPTION_HELP:
			print_usage();
			fputs(COMMON_OPTIONS, stdout);
			cmdline_exit(&cmdline, EX_OK);
		case OPTION_VERSION:
			printf("%s %s\n", program, PACKAGE_VERSION);
			cmdline_exit(&cmdline, EX_OK);
		case ':':
			cmdline_usage_error(&cmdline, "%s needs a value",
					    optopt < OPTION_JSON ? letter : argv[optind - 1]);
		case '?':
			cmdline_usage_error(&cmdline, "unknown option \"%s\"",
					    ESCAPED(optopt != 0 && optopt < OPTION_JSON
							    ? letter
							    : argv[optind - 1]));
		default: /* an option without a value */
			break;
		}
	}
	cmdline.json = cmdline.given & OPTION_JSON;
	cmdline.view = cmdline.given & OPTION_VIEW;
	cmdline.watch = cmdline.given & OPTION_WATCH;
	cmdline.check = cmdline.given & OPTION_CHECK;
	cmdline.background = cmdline.given & OPTION_BACKGROUND;
	cmdline.metadata_only = cmdline.given & OPTION_METADATA_ONLY;
	cmdline.cluster = cmdline.given & OPTION_CLUSTER;
	cmdline.pin = cmdline.given & (OPTION_PIN | OPTION_PIN_FOR);
	cmdline.write = cmdline.given & OPTION_WRITE;
	cmdline.operands = argv + optind;
	return cmdline;
}

static const char *
config_file_name(const struct cmdline *cmdline)
{
	if (cmdline->config_file != NULL)
		return cmdline->config_file;
	if (access(CONFIG_DEFAULT_FILE, R_OK) == 0)
		return CONFIG_DEFAULT_FILE;
	if (errno != ENOENT)
		fprintf(stderr, "%s: cannot read %s: %m; assuming the default settings\n",
			cmdline->program, CONFIG_DEFAULT_FILE);
	return NULL;
}

void
cmdline_load_config(struct cmdline *cmdline, enum conf_errors_action action)
{
	char *errors;
	bool failed;

	cmdline->config = config_salvage(config_file_name(cmdline), &errors);
	failed = cmdline->config == NULL || cmdline->config->control == NULL ||
		 (errors != NULL && action == CONF_ERRORS_EXIT);
	if (errors != NULL && (failed || action == CONF_ERRORS_PRINT))
		fputs(errors, stderr);
	free(errors);
	if (failed)
		cmdline_exit(cmdline, EX_CONFIG);
}
