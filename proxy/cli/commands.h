/*
 * The commands of nfsplus. Each returns an exit code, or exits itself. The main thread calls them,
 * after main() has checked that the command accepts the options that were given.
 */
#ifndef PROXY_CLI_COMMANDS_H
#define PROXY_CLI_COMMANDS_H

#include <jansson.h>

#include "proxy/cli/cmdline.h"

/*
 * ASCII is safe on any terminal, and 15 digits keep 0.2 from being printed as 0.20000000000000001.
 */
#define COMMAND_JSON_STYLE (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

#define COMMAND_STATUS_OPTIONS (OPTION_VIEW | OPTION_WATCH)

static inline void
command_print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | COMMAND_JSON_STYLE);
	putchar('\n');
}

int command_status(const struct cmdline *cmdline);
int command_watch(const struct cmdline *cmdline, const char *socket);
int command_doctor(const struct cmdline *cmdline);
int command_mount_config(const struct cmdline *cmdline);
int command_warm(const struct cmdline *cmdline);
int command_warm_metadata(const struct cmdline *cmdline);
int command_trace(const struct cmdline *cmdline);
int command_profile(const struct cmdline *cmdline);
int command_unpin(const struct cmdline *cmdline);
int command_datasets(const struct cmdline *cmdline);
int command_refresh(const struct cmdline *cmdline);
int command_drop(const struct cmdline *cmdline);
int command_reload(const struct cmdline *cmdline);
int command_drain(const struct cmdline *cmdline);
int command_resume(const struct cmdline *cmdline);
int command_declare_dead(const struct cmdline *cmdline);
int command_recheck_nodes(const struct cmdline *cmdline);

#endif
