/*
 * The commands of nfsplus. Each returns an exit code, or exits itself. The main thread calls them,
 * after main() has checked that the command accepts the options that were given.
 */
#ifndef PROXY_CLI_COMMANDS_H
#define PROXY_CLI_COMMANDS_H

#include <jansson.h>

#include "proxy/cli/cmdline.h"

/* ASCII is safe on any terminal. With 15 digits, 0.2 is not printed as 0.20000000000000001. */
#define COMMAND_JSON_STYLE (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

#define COMMAND_STATUS_OPTIONS (OPTION_MOUNTED | OPTION_VIEW | OPTION_WATCH)

/* Prints `value`, and releases it. */
static inline void
command_print_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | COMMAND_JSON_STYLE);
	putchar('\n');
	json_decref(value);
}

int command_status(struct cmdline *cmdline);
int command_watch(const struct cmdline *cmdline); /* status --watch */
int command_doctor(struct cmdline *cmdline);
int command_init(struct cmdline *cmdline);
int command_mount_config(struct cmdline *cmdline);
int command_tune_mounts(struct cmdline *cmdline);
int command_warm(struct cmdline *cmdline);
int command_unpin(struct cmdline *cmdline);
int command_datasets(struct cmdline *cmdline);
int command_trace(struct cmdline *cmdline);     /* trace and profile */
int command_on_paths(struct cmdline *cmdline);  /* refresh, drop and warm --metadata-only */
int command_on_daemon(struct cmdline *cmdline); /* reload and recheck-nodes */
int command_on_server(struct cmdline *cmdline); /* drain, resume and declare-dead */

#endif
