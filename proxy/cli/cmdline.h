/*
 * Parses the command line of nfsplus and nfsplus-status, and loads the conf file that it names.
 * Only the main thread calls these functions.
 */
#ifndef PROXY_CLI_CMDLINE_H
#define PROXY_CLI_CMDLINE_H

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>

#include "proxy/config/config.h"

/*
 * Each long option is one bit, so that a command can declare the set that it accepts. The bits lie
 * above all characters, so that the result of getopt_long() tells a long option from a short one.
 */
enum cmdline_option {
	OPTION_JSON = 1 << 8,
	OPTION_VIEW = 1 << 9,
	OPTION_WATCH = 1 << 10,
	OPTION_LIST = 1 << 11,
	OPTION_USER = 1 << 12,
	OPTION_PATH = 1 << 13,
	OPTION_TIMEOUT = 1 << 14,
	OPTION_METADATA_ONLY = 1 << 15,
	OPTION_CLUSTER = 1 << 16,
	OPTION_CHECK = 1 << 17,
	OPTION_MIN = 1 << 18,
	OPTION_BACKGROUND = 1 << 19,
	OPTION_PIN = 1 << 20,
	OPTION_PIN_FOR = 1 << 21,
	OPTION_HELP = 1 << 22,
	OPTION_VERSION = 1 << 23,
	OPTION_WRITE = 1 << 24,
	OPTION_EXPORT = 1 << 25,
	OPTION_SET = 1 << 26,
	OPTION_MOUNTED = 1 << 27,
	OPTION_SAVE_LIST = 1 << 28,
};

#define CMDLINE_MAX_SETTINGS 32

struct cmdline {
	const char *program, *command;
	unsigned given;          /* a set of enum cmdline_option */
	const char *config_file; /* NULL unless -c was given */
	struct config *config;   /* from cmdline_load_config(); it lasts until the exit */
	bool json;
	bool view, watch; /* for status */
	char **operands;  /* ends with NULL */

	/* These are for the commands that take paths. */
	const char *list_file, *user; /* NULL if not given */
	uint64_t timeout;             /* in nanoseconds, or 0 */
	bool metadata_only;
	bool cluster; /* for refresh and warm */

	const char *path, *saved_list; /* for trace and profile; NULL if not given */

	/* These are for a warm-up of file data. */
	bool check, background, pin;
	uint64_t min_share;  /* in the unit of QUANTITY_SHARE */
	const char *pin_tag; /* or NULL */
	uint64_t pin_for;    /* in nanoseconds, or 0 */

	/* These are for init. */
	bool write;
	const char *export; /* the section's name, or NULL */
	const char *settings[CMDLINE_MAX_SETTINGS];
	size_t setting_count;
};

/*
 * Parses the options of all commands. Exits after --help, --version or a usage error. print_usage()
 * prints the program's own part of --help.
 */
struct cmdline cmdline_parse(const char *program, void (*print_usage)(void), int argc, char **argv);

/* Exits with EX_USAGE, which a script cannot mistake for a state of the links. */
_Noreturn void cmdline_usage_error(const struct cmdline *cmdline, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Exits with a usage error if there are more than max_count operands. */
void cmdline_limit_operands(const struct cmdline *cmdline, size_t max_count);

/* Returns an option that was given and is not in `accepted`, or NULL. --json is always accepted. */
const struct option *cmdline_unexpected_option(const struct cmdline *cmdline, unsigned accepted);

/* Exits with a usage error unless there is an operand or --list. */
void cmdline_require_paths(const struct cmdline *cmdline);

/* Flushes standard output and exits with `status`, or with EX_IOERR if output was lost. */
_Noreturn void cmdline_exit(const struct cmdline *cmdline, int status);

/* Most commands go on despite errors, as a daemon may be running while its file is half edited. */
enum conf_errors_action {
	CONF_ERRORS_EXIT,
	CONF_ERRORS_PRINT,
	CONF_ERRORS_IGNORE,
};

/*
 * Sets cmdline->config. If the default file is absent or unreadable, the default settings are used.
 * Errors that leave the control socket unknown always count as CONF_ERRORS_EXIT, which prints them
 * and exits with EX_CONFIG.
 */
void cmdline_load_config(struct cmdline *cmdline, enum conf_errors_action action);

#endif
