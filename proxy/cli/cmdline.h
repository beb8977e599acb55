/* The command line that nfsplus and nfsplus-status share. The main thread. */
#ifndef PROXY_CLI_CMDLINE_H
#define PROXY_CLI_CMDLINE_H

#include <stdbool.h>
#include <stdint.h>

#include "proxy/config/config.h"

struct cmdline {
	const char *program;
	const char *config_file; /* NULL unless -c was given */
	bool json;
	bool view, watch; /* for status */
	char **operands;  /* up to a NULL */

	/* For the commands that take paths. */
	const char *list_file, *user; /* or NULL */
	uint64_t timeout;             /* in nanoseconds, or 0 */
	bool metadata_only;
	bool cluster; /* for refresh and warm */

	const char *path; /* for trace and profile; or NULL */

	/* For a warm-up of data. */
	bool check, has_min, background, pin;
	uint64_t min_share;  /* as QUANTITY_SHARE */
	const char *pin_tag; /* or NULL */
	uint64_t pin_for;    /* in nanoseconds, or 0 */
};

/* Exits after --help, --version or a mistake. `describe` prints the first part of --help. */
struct cmdline cmdline_parse(const char *program, void (*print_usage)(void), int argc, char **argv);

/* Exits with EX_USAGE, which no script can take for a verdict on the links. */
_Noreturn void cmdline_usage_error(const struct cmdline *cmdline, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* For a command that takes no paths, and so none of their options. */
void cmdline_reject_path_args(const struct cmdline *cmdline);

/* For any command but a warm-up of data. */
void cmdline_reject_warm_options(const struct cmdline *cmdline);

void cmdline_require_paths(const struct cmdline *cmdline, const char *command);

/* Exits with this status, or with EX_IOERR if the output was lost. */
_Noreturn void cmdline_exit(const struct cmdline *cmdline, int status);

/*
 * As config_salvage(), once it has printed the file's errors. The defaults stand in for the default
 * file if that is absent or unreadable, but never for one named with -c.
 */
struct config *cmdline_load_config(const struct cmdline *cmdline, bool *valid);

/* Prints the errors, and returns NULL, only if they leave the control socket unknown. */
struct config *cmdline_load_config_quietly(const struct cmdline *cmdline);

#endif
