/*
 * Works out what "nfsplus init" would write: the conf file's section, and the line of fstab or the
 * entries of autofs. It writes nothing. Messages go to summary.h, and an error ends the program.
 * Only the main thread calls these functions.
 */
#ifndef PROXY_INIT_INIT_PLAN_H
#define PROXY_INIT_INIT_PLAN_H

#include "proxy/cli/cmdline.h"
#include "proxy/init/autofs_map.h"
#include "proxy/init/conf_section.h"

/* The files in the order in which they are written, so that none refers to one that is missing. */
enum init_file {
	INIT_FILE_CONF,
	INIT_FILE_MOUNTS, /* fstab, or an existing autofs map */
	INIT_FILE_NEW_MAPS,
	INIT_FILE_COUNT = INIT_FILE_NEW_MAPS + AUTOFS_MAX_FILES,
};

struct init_plan {
	const struct cmdline *cmdline;
	const char *subject; /* the first operand, for messages */
	char *servers, *path, *settings;

	struct config *config;               /* of the conf file as it is, or the defaults */
	struct config *draft;                /* has the new section alone */
	const struct config_export *serving; /* a section of `config` that serves `path` already */
	char *mount_path;                    /* `path`, as the daemon serves it */

	struct survey survey;
	struct mount_target target;
	bool uses_autofs;
	struct file_change files[INIT_FILE_COUNT];
};

/* `plan` must be zeroed, and lasts until the program ends. */
void init_plan_make(struct init_plan *plan, const struct cmdline *cmdline);

/* Returns whether the operand is like NAS:/PATH, and not a directory. */
bool init_plan_is_source(const char *operand);

#endif
