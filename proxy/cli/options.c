#include "proxy/cli/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#include "proxy/config/config.h"
#include "proxy/config/escape.h"
#include "proxy/config/quantity.h"

/* Beyond any letter, so that optopt tells a short option from a long one. */
enum {
	OPTION_JSON = 256,
	OPTION_LIST,
	OPTION_USER,
	OPTION_TIMEOUT,
	OPTION_METADATA_ONLY,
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
	if (options->list != NULL || options->user != NULL || options->timeout != 0 ||
	    options->metadata_only)
		options_refuse(options, "--list, --user, --timeout and --metadata-only are for "
					"commands that take a PATH");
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

struct options
options_parse(const char *program, void (*describe)(void), int argc, char **argv)
{
	static const struct option known[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "list", required_argument, NULL, OPTION_LIST },
		{ "user", required_argument, NULL, OPTION_USER },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "metadata-only", no_argument, NULL, OPTION_METADATA_ONLY },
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
		case OPTION_LIST:
			if (options.list != NULL)
				options_refuse(&options, "--list is given twice; join the lists");
			options.list = optarg;
			break;
		case OPTION_USER:
			options.user = optarg;
			break;
		case OPTION_TIMEOUT:
			if (!quantity_parse(QUANTITY_TIME, optarg, &options.timeout) ||
			    options.timeout == 0)
				options_refuse(&options,
					       "--timeout: \"%s\" is not valid; give a time above "
					       "0, such as 90s or 10m",
					       ESCAPED(optarg));
			break;
		case OPTION_METADATA_ONLY:
			options.metadata_only = true;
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
