/*
 * Makes the [export] section for a NAS, and finds its place in the conf file. Only the main thread
 * calls these functions.
 */
#ifndef PROXY_INIT_CONF_SECTION_H
#define PROXY_INIT_CONF_SECTION_H

#include "proxy/init/file_change.h"
#include "proxy/init/survey.h"

/* The section's values, as the conf file is to have them. */
struct conf_section {
	const char *name, *servers, *path;
	const char *settings; /* further lines, each with its newline */
};

/* Returns a config that has this section alone, or NULL with `errmsg` set. */
struct config *conf_section_parse(const struct conf_section *section, struct errmsg *errmsg);

/*
 * Returns the section of `config` that serves the path of `wanted` already, from at least its
 * servers, or NULL. *mount_path gets what to mount from the daemon then, and the caller frees it.
 */
const struct config_export *conf_section_find(const struct config *config,
					      const struct config_export *wanted,
					      char **mount_path);

/* Returns a section that would take mounts away from `wanted`, or lose mounts to it, or NULL. */
const struct config_export *conf_section_find_clash(const struct config *config,
						    const struct config_export *wanted);

/* Returns `path`, which is `from` or lies below it, with `to` in place of `from`. Free it. */
char *conf_section_map_path(const char *path, const char *from, const char *to);

/* Adds the section at the end of the conf file, with comments on what the survey has found. */
void conf_section_add(const struct conf_section *section, const struct survey *survey,
		      struct file_change *conf);

/* Prints the survey's links and measurements, as comments. */
void conf_section_print_links(const struct survey *survey, FILE *out);

#endif
