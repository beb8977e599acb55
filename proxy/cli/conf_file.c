#include "proxy/cli/conf_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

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

struct config *
cmdline_load_config(const struct cmdline *cmdline, bool *valid)
{
	char *errors;
	struct config *config = config_salvage(config_file_name(cmdline), &errors);

	*valid = config != NULL && errors == NULL;
	if (errors != NULL)
		fputs(errors, stderr);
	free(errors);
	return config;
}

struct config *
cmdline_load_config_quietly(const struct cmdline *cmdline)
{
	char *errors;
	struct config *config = config_salvage(config_file_name(cmdline), &errors);

	if (config == NULL || config->control == NULL) {
		fputs(errors != NULL ? errors : "", stderr);
		config_free(config);
		config = NULL;
	}
	free(errors);
	return config;
}
