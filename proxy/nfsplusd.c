/* Parses the command line, loads the conf file, sets the process up, and runs the daemon. */

#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "proxy/daemon/daemon.h"
#include "proxy/daemon/memlimit.h"
#include "proxy/daemon/outlast_mounts.h"
#include "proxy/daemon/own_mounts.h"
#include "proxy/kernel/kernel_helper.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/locks/nlm_rpcb.h"

struct daemon_options {
	const char *file;
	bool check, outlast_mounts;
};

static const char help[] =
	"Usage: nfsplusd [-c FILE] [--check] [--outlast-mounts]\n"
	"Serves a NAS to this host's NFS client, through all the links to it.\n"
	"It runs in the foreground and logs to standard error.\n"
	"\n"
	"  -c, --config FILE  the conf file (" CONFIG_DEFAULT_FILE ")\n"
	"      --check        validate it and print the settings, without touching the network\n"
	"      --outlast-mounts\n"
	"                     on SIGTERM, go on serving until nothing is mounted\n"
	"  -h, --help         print this\n"
	"      --version      print the version\n";

static int
flush_output(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	perror("nfsplusd: cannot write the output");
	return EXIT_FAILURE;
}

static _Noreturn void
usage_error(void)
{
	fputs("Try 'nfsplusd --help'.\n", stderr);
	exit(EX_USAGE);
}

static struct daemon_options
parse_options(int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "config", required_argument, NULL, 'c' },   { "check", no_argument, NULL, 'k' },
		{ "outlast-mounts", no_argument, NULL, 'o' }, { "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },        { 0 },
	};
	struct daemon_options options = { .file = CONFIG_DEFAULT_FILE };
	int option;

	while ((option = getopt_long(argc, argv, "c:h", long_options, NULL)) != -1) {
		if (option == 'c') {
			options.file = optarg;
		} else if (option == 'k') {
			options.check = true;
		} else if (option == 'o') {
			options.outlast_mounts = true;
		} else if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? help : "nfsplusd " PACKAGE_VERSION "\n", stdout);
			exit(flush_output());
		} else {
			usage_error();
		}
	}
	if (optind < argc) {
		fprintf(stderr,
			"nfsplusd: unexpected argument \"%s\"; a conf file is named with -c\n",
			ESCAPED(argv[optind]));
		usage_error();
	}
	return options;
}

static int
run_daemon(struct config *config, struct keyring *keyring, bool outlast_mounts)
{
	int status;

	signal(SIGPIPE, SIG_IGN);
	fd_shortage_raise_limit();
	memory_tune();
	memlimit_protect_process();
	if (config->rpcbind != RPCBIND_NO)
		nlm_rpcb_start_guard();
	log_start(config->log_level);
	if (outlast_mounts)
		outlast_mounts_start((uint16_t)config->port);
	status = daemon_run(config, keyring);
	nlm_rpcb_stop_guard();
	log_stop();
	return status;
}

static int
daemon_main(int argc, char **argv)
{
	struct daemon_options options = parse_options(argc, argv);
	struct keyring keyring;
	char *errors;
	struct config *config = config_load(options.file, &errors);

	if (config != NULL && !own_mounts_check(config)) {
		config_free(config);
		return EXIT_FAILURE;
	}
	if (config == NULL || !keyring_load(&keyring, config, &errors)) {
		fputs(must(errors), stderr);
		free(errors);
		config_free(config);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < config->warning_count; i++)
		log_warning("%s", config->warnings[i]);
	if (!options.check)
		return run_daemon(config, &keyring, options.outlast_mounts);
	config_print(config, stdout);
	keyring_clear(&keyring);
	config_free(config);
	return flush_output();
}

int
main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], KERNEL_HELPER_ARGUMENT) == 0)
		kernel_helper_main();
	return daemon_main(argc, argv);
}
