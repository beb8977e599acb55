/*
 * Fuzzes the conf parser. Any input must either load, and then print as a file that loads to the
 * same settings, or give errors that are safe to print.
 */
#include <assert.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/config/config.h"
#include "proxy/lib/escape.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int __wrap_getpwnam_r(const char *name, struct passwd *user, char *buffer, size_t size,
		      struct passwd **found);
int __wrap_getgrnam_r(const char *name, struct group *group, char *buffer, size_t size,
		      struct group **found);

/* These two keep the input's names away from the host's name service. Only root is known. */
int
__wrap_getpwnam_r(const char *name, struct passwd *user, char *buffer, size_t size,
		  struct passwd **found)
{
	(void)buffer, (void)size;
	*user = (struct passwd){ 0 };
	*found = strcmp(name, "root") == 0 ? user : NULL;
	return 0;
}

int
__wrap_getgrnam_r(const char *name, struct group *group, char *buffer, size_t size,
		  struct group **found)
{
	(void)buffer, (void)size;
	*group = (struct group){ 0 };
	*found = strcmp(name, "root") == 0 ? group : NULL;
	return 0;
}

/* Loads the text and returns its printed settings, or NULL if the text is refused. */
static char *
reprint(const char *text, size_t size)
{
	char *errors, *printed = NULL;
	struct config *config = config_parse("conf", text, size, &errors);

	assert((config == NULL) == (errors != NULL));
	if (config != NULL) {
		FILE *out = open_memstream(&printed, &size);

		config_print(config, out);
		fclose(out);
	}
	for (char *rest = errors; rest != NULL;) {
		const char *line = strsep(&rest, "\n");

		assert(rest == NULL ||
		       (strncmp(line, "conf:", 5) == 0 && escape_is_printable(line)));
	}
	config_free(config);
	free(errors);
	return printed;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *first = reprint((const char *)data, size);

	/* Expanding address ranges can make the printed form larger than CONFIG_MAX_BYTES. */
	if (first != NULL && strlen(first) <= (size_t)CONFIG_MAX_BYTES) {
		char *second = reprint(first, strlen(first));

		assert(second != NULL && strcmp(first, second) == 0);
		free(second);
	}
	free(first);
	return 0;
}
