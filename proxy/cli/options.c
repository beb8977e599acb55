#include "proxy/cli/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#include "proxy/config/config.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"
#include "proxy/datasets/tag.h"

/* Beyond any letter, so that optopt tells a short option from a long one. */
enum {
	OPTION_JSON = 256,
	OPTION_VIEW,
	OPTION_WATCH,
	OPTION_LIST,
	OPTION_USER,
	OPTION_PATH,
	OPTION_TIMEOUT,
	OPTION_METADATA_ONLY,
	OPTION_CLUSTER,
	OPTION_CHECK,
	OPTION_MIN,
	OPTION_BACKGROUND,
	OPTION_PIN,
	OPTION_PIN_FOR,
	OPTION_HELP,
	OPTION_VERSION
};

void
options_refuse(const struct options *options, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s: ", options->program);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, "\nTry \"%s --help\".\n", options->program);
	exit(EX_USAGE);
}

void
options_refuse_operands(const struct options *options)
{
	if (options->operands[0] != NULL)
		options_refuse(options, "unexpected argument \"%s\"",
			       ESCAPED(options->operands[0]));
	if (options->path != NULL)
		options_refuse(options, "--path is for nfsplus trace and profile");
	if (options->cluster)
		options_refuse(options, "--cluster is for nfsplus refresh and warm");
	if (options->list != NULL || options->user != NULL || options->timeout != 0 ||
	    options->metadata_only)
		options_refuse(options, "this command takes none of --list, --user, --timeout and "
					"--metadata-only");
	options_refuse_data(options);
}

void
options_refuse_data(const struct options *options)
{
	if (options->check || options->has_min || options->background || options->pin)
		options_refuse(options, "--check, --min, --background, --pin and --pin-for are for "
					"warm, without --metadata-only");
}

void
options_need_paths(const struct options *options, const char *command)
{
	if (options->operands[0] == NULL && options->list == NULL)
		options_refuse(options, "%s needs a PATH, or --list FILE", command);
}

void
options_exit(const struct options *options, int status)
{
	if (fflush(stdout) != 0 || ferror(stdout)) {
		fprintf(stderr, "%s: cannot write the output: %m\n", options->program);
		exit(EX_IOERR);
	}
	exit(status);
}

static void
print_options(void)
{
	fputs("\nOptions:\n"
	      "  -c FILE       the conf file, in place of " CONFIG_DEFAULT_FILE "\n"
	      "  --json        print JSON\n"
	      "  -h, --help    print this help\n"
	      "  --version     print the version\n",
	      stdout);
}

static uint64_t
parse_time(const struct options *options, const char *name, const char *text)
{
	uint64_t time;

	if (!quantity_parse(QUANTITY_TIME, text, &time) || time == 0)
		options_refuse(options,
			       "%s: \"%s\" is not valid; give a time above 0, such as 90s or 10m",
			       name, ESCAPED(text));
	return time;
}

static uint64_t
parse_min(const struct options *options, const char *text)
{
	uint64_t share;

	if (!quantity_parse(QUANTITY_SHARE, text, &share) || share > QUANTITY_WHOLE)
		options_refuse(options, "--min: \"%s\" is not valid; give a share such as 95%%",
			       ESCAPED(text));
	return share;
}

struct options
options_parse(const char *program, void (*describe)(void), int argc, char **argv)
{
	static const struct option known[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "view", no_argument, NULL, OPTION_VIEW },
		{ "watch", no_argument, NULL, OPTION_WATCH },
		{ "list", required_argument, NULL, OPTION_LIST },
		{ "user", required_argument, NULL, OPTION_USER },
		{ "path", required_argument, NULL, OPTION_PATH },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "metadata-only", no_argument, NULL, OPTION_METADATA_ONLY },
		{ "cluster", no_argument, NULL, OPTION_CLUSTER },
		{ "check", no_argument, NULL, OPTION_CHECK },
		{ "min", required_argument, NULL, OPTION_MIN },
		{ "background", no_argument, NULL, OPTION_BACKGROUND },
		{ "pin", optional_argument, NULL, OPTION_PIN },
		{ "pin-for", required_argument, NULL, OPTION_PIN_FOR },
		{ "help", no_argument, NULL, OPTION_HELP },
		{ "version", no_argument, NULL, OPTION_VERSION },
		{ 0 },
	};
	struct options options = { .program = program };
	int option;

	while ((option = getopt_long(argc, argv, ":c:h", known, NULL)) != -1) {
		const char letter[] = { '-', (char)optopt, '\0' };

		switch (option) {
		case 'c':
			options.file = optarg;
			break;
		case OPTION_JSON:
			options.json = true;
			break;
		case OPTION_VIEW:
			options.view = true;
			break;
		case OPTION_WATCH:
			options.watch = true;
			break;
		case OPTION_LIST:
			if (options.list != NULL)
				options_refuse(&options, "--list is given twice; join the lists");
			options.list = optarg;
			break;
		case OPTION_USER:
			options.user = optarg;
			break;
		case OPTION_PATH:
			if (options.path != NULL)
				options_refuse(&options, "--path is given twice; give one");
			options.path = optarg;
			break;
		case OPTION_TIMEOUT:
			options.timeout = parse_time(&options, "--timeout", optarg);
			break;
		case OPTION_CHECK:
			options.check = true;
			break;
		case OPTION_MIN:
			options.has_min = true;
			options.min = parse_min(&options, optarg);
			break;
		case OPTION_BACKGROUND:
			options.background = true;
			break;
		case OPTION_PIN:
			if (optarg != NULL && !pin_tag_is_valid(optarg))
				options_refuse(&options,
					       "--pin: \"%s\" is not valid; a tag is " PIN_TAG_RULE,
					       ESCAPED(optarg));
			options.pin = true;
			options.tag = optarg;
			break;
		case OPTION_PIN_FOR:
			options.pin = true;
			options.pin_for = parse_time(&options, "--pin-for", optarg);
			break;
		case OPTION_METADATA_ONLY:
			options.metadata_only = true;
			break;
		case OPTION_CLUSTER:
			options.cluster = true;
			break;
		case 'h':
		case OPTION_HELP:
			describe();
			print_options();
			options_exit(&options, EX_OK);
		case OPTION_VERSION:
			printf("%s %s\n", program, PACKAGE_VERSION);
			options_exit(&options, EX_OK);
		case ':':
			options_refuse(&options, "%s needs a value",
				       optopt < OPTION_JSON ? letter : argv[optind - 1]);
		default:
			options_refuse(&options, "unknown option \"%s\"",
				       ESCAPED(optopt != 0 && optopt < OPTION_JSON
						       ? letter
						       : argv[optind - 1]));
		}
	}
	options.operands = argv + optind;
	return options;
}
