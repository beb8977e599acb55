/* What is saved of one export, and its form as JSON. doc/architecture.md gives the format. Pure. */
#ifndef PROXY_STATE_EXPORT_RECORD_H
#define PROXY_STATE_EXPORT_RECORD_H

#include <jansson.h>

#include "proxy/config/config.h"
#include "proxy/core/identity.h"

#define EXPORT_RECORD_FORMAT 1

struct export_record {
	struct handle_tag tag;
	bool identified;
	struct identity root;
	json_t *names; /* an object of name, path and servers, as the conf file last had them */

	struct former_roots former;
	json_t *trust;  /* an object from a server's address or name to a word; or NULL */
	json_t *mounts; /* as mounted_paths_format() gives them; or NULL */
};

/* Returns NULL, or what is wrong. On success the caller must clear the entry. */
const char *export_record_parse(struct export_record *record, json_t *json);
void export_record_clear(struct export_record *record);

/* The caller frees the text. */
char *export_record_format(const struct export_record *record);

void export_record_set_names(struct export_record *record, const struct config_export *config);
const char *export_record_name(const struct export_record *record);

enum server_trust export_record_trust(const struct export_record *record, const char *server);

/* Returns whether that is a change. Once an address is confirmed, no server is presumed. */
bool export_record_set_trust(struct export_record *record, const char *server,
			     enum server_trust trust);

/* For a file that has an identity and no standings, presumes all the servers that it lists. */
void export_record_presume_servers(struct export_record *record);

/* Whether some server is presumed that is not in the conf file any more. */
bool export_record_has_unlisted_presumed(const struct export_record *record);

/* The same name and path. */
bool export_record_matches(const struct export_record *record, const struct config_export *config);

/* The same path on one of the same servers: an export that was renamed. */
bool export_record_matches_renamed(const struct export_record *record,
				   const struct config_export *config);

#endif
