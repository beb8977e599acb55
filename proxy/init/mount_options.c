#include "proxy/init/mount_options.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

/* nfs(5) describes these. */
static const char *const dropped_patterns[] = {
	/* The conf file now says how to reach the NAS, and the drop-in how to reach the daemon. */
	"vers=*",
	"nfsvers=*",
	"v[234]*",
	"minorversion=*",
	"fstype",
	"fstype=*",
	"proto=*",
	"tcp",
	"udp",
	"rdma",
	"port=*",
	"addr=*",
	"clientaddr=*",
	"mountaddr=*",
	"mounthost=*",
	"mountport=*",
	"mountproto=*",
	"mountvers=*",
	"nconnect=*",
	"max_connect=*",
	"sec=*",
	"xprtsec=*",
	"migration",
	"nomigration",
	"trunkdiscovery",
	"notrunkdiscovery",
	"resvport",
	"noresvport",

	/* These belong to vendors' multipath drivers. */
	"remoteports=*",
	"localports=*",
	"spread_reads",
	"spread_writes",

	/* The kernel's largest transfers suit the daemon, whatever the NAS allows. */
	"rsize=*",
	"wsize=*",
	"namlen=*",

	/* Calls must wait while the daemon restarts, and the daemon has its own timeouts. */
	"soft",
	"softerr",
	"softreval",
	"nohard",
	"timeo=*",
	"retrans=*",
	"intr",
	"nointr",

	/* The daemon has its own cache. */
	"fsc",
	"fsc=*",

	/* These only say what is the default. */
	"defaults",
	"local_lock=none",
	"relatime",
};

/* Returns the length of the first option. SELinux's context="..." may have commas in its quotes. */
static size_t
option_length(const char *options)
{
	bool quoted = false;
	size_t length = 0;

	for (; options[length] != '\0' && (quoted || options[length] != ','); length++)
		quoted ^= options[length] == '"';
	return length;
}

/* Returns the next option, which the caller frees, or NULL at the end of the list. */
static char *
next_option(const char **rest)
{
	const char *start = *rest + strspn(*rest, ",");

	*rest = start + option_length(start);
	return *rest > start ? must(strndup(start, (size_t)(*rest - start))) : NULL;
}

static bool
is_kept(const char *option)
{
	for (size_t i = 0; i < sizeof(dropped_patterns) / sizeof(*dropped_patterns); i++)
		if (fnmatch(dropped_patterns[i], option, 0) == 0)
			return false;
	return true;
}

static bool
list_contains(const char *list, const char *wanted)
{
	bool found = false;

	for (char *option; (option = next_option(&list)) != NULL; free(option))
		found = found || strcmp(option, wanted) == 0;
	return found;
}

char *
mount_options_select(const char *options, bool kept)
{
	char *list = must(calloc(1, strlen(options) + 1)), *end = list;

	/* The mount table has "rw" or "ro" twice. Of repeated options the last counts. */
	for (char *option; (option = next_option(&options)) != NULL; free(option))
		if (is_kept(option) == kept && !list_contains(options, option))
			end = stpcpy(stpcpy(end, end > list ? "," : ""), option);
	return list;
}

char *
mount_options_get(const char *options, const char *name)
{
	size_t length = strlen(name);
	char *value = NULL;

	for (char *option; (option = next_option(&options)) != NULL; free(option)) {
		if (strncmp(option, name, length) != 0 ||
		    (option[length] != '=' && option[length] != '\0'))
			continue;
		free(value);
		value = must(strdup(option + length + (option[length] == '=')));
	}
	return value;
}

bool
mount_options_have(const char *options, const char *name)
{
	char *value = mount_options_get(options, name);
	bool found = value != NULL;

	free(value);
	return found;
}
