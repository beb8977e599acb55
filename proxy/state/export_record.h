/*
 * The saved state of one export, and its JSON form. formats.md gives the format, and the registry
 * reads and writes the files. These functions do no I/O. The daemon calls them only on the main
 * thread.
 */
#ifndef PROXY_STATE_EXPORT_RECORD_H
#define PROXY_STATE_EXPORT_RECORD_H

#include <jansson.h>

#include "proxy/config/config.h"
#include "proxy/core/identity.h"

#define EXPORT_RECORD_FORMAT 1

struct export_record {
	struct handle_tag tag;
	struct handle_template *templates; /* those of `tag`; they never move */
	bool identified;
	struct identity root;
	json_t *names; /* an object with the name, path and servers from the conf file */

	struct former_roots former;
	json_t *trust;  /* maps server addresses or names to trust names; or NULL */
	json_t *mounts; /* an array from mounted_paths_format(), or NULL */
};

/*
 * Parses JSON that has passed state_file_check_format(). Returns NULL on success, and the caller
 * must then clear the record. Otherwise returns what is wrong.
 */
const char *export_record_parse(struct export_record *record, json_t *json);
void export_record_clear(struct export_record *record);

/* Returns the text of the record's file, which the caller frees. */
char *export_record_format(const struct export_record *record);

/* Appends a template, for which there must be room. */
void export_record_add_template(struct export_record *record, struct handle_template template);

/* Returns whether `names` has changed. */
bool export_record_set_names(struct export_record *record, const struct config_export *config);
const char *export_record_name(const struct export_record *record);

enum server_trust export_record_trust(const struct export_record *record, const char *server);

/* Returns whether the trust changed. Any value but TRUST_PRESUMED removes all presumed servers. */
bool export_record_set_trust(struct export_record *record, const char *server,
			     enum server_trust trust);

/* Presumes all servers of a record that has an identity but no `trust`, as in release 0.1.0. */
void export_record_presume_servers(struct export_record *record);

/* Returns whether a presumed server has been removed from the conf file. */
bool export_record_has_unlisted_presumed(const struct export_record *record);

/* Returns whether `config` has the record's name and path. */
bool export_record_matches(const struct export_record *record, const struct config_export *config);

/* Returns whether `config` has the record's path and one of its servers, as after a rename. */
bool export_record_matches_renamed(const struct export_record *record,
				   const struct config_export *config);

#endif
