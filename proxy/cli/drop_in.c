#include "proxy/cli/drop_in.h"

#include "proxy/lib/memory.h"

/* local.mk makes this format string from nfsplus.conf.in. */
static const char template[] =
#include "proxy/cli/drop_in.inc"
	;

char *
drop_in_format(const struct config *config)
{
	char *text;

	if (asprintf(&text, template, config->port, config->locks == LOCKS_NAS ? "True" : "False",
		     config->control != NULL ? config->control : CONFIG_DEFAULT_CONTROL) < 0)
		must(NULL);
	return text;
}
