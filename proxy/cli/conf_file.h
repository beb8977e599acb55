/* Finds the settings of [proxy] for a client, which any user may run. The main thread. */
#ifndef PROXY_CLI_CONF_FILE_H
#define PROXY_CLI_CONF_FILE_H

#include "proxy/cli/cmdline.h"
#include "proxy/config/config.h"

/*
 * As config_salvage(), once it has printed the file's errors. The defaults stand in for the default
 * file if that is absent or unreadable, but never for one named with -c.
 */
struct config *cmdline_load_config(const struct cmdline *cmdline, bool *valid);

/* Prints the errors, and returns NULL, only if they leave the control socket unknown. */
struct config *cmdline_load_config_quietly(const struct cmdline *cmdline);

#endif
