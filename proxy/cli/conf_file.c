#include "proxy/cli/conf_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static const char *
choose_file(const struct options *options)
{
	if (options->file != NULL)
		return options->file;
	if (access(CONFIG_DEFAULT_FILE, R_OK) == 0)
		return CONFIG_DEFAULT_FILE;
	if (errno != ENOENT)
		fprintf(stderr, "%s: cannot read %s: %m; assuming the default settings\n",
			options->program, CONFIG_DEFAULT_FILE);
	return NULL;
}

struct config *
conf_file_read(const struct options *options, bool *sound)
{
	char *errors;
	struct config *config = config_salvage(choose_file(options), &errors);

	*sound = config != NULL && errors == NULL;
	if (errors != NULL)
		fputs(errors, stderr);
	free(errors);
	return config;
}

struct config *
conf_file_for_socket(const struct options *options)
{
	char *errors;
	struct config *config = config_salvage(choose_file(options), &errors);

	if (config == NULL || config->control == NULL) {
		fputs(errors != NULL ? errors : "", stderr);
		config_free(config);
		config = NULL;
	}
	free(errors);
	return config;
}
