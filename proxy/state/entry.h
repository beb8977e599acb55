/* What is saved of one export, and its form as JSON. doc/architecture.md gives the format. Pure. */
#ifndef PROXY_STATE_ENTRY_H
#define PROXY_STATE_ENTRY_H

#include <jansson.h>

#include "proxy/config/config.h"
#include "proxy/link/review.h"

struct entry {
	struct handle_tag tag;
	bool identified;
	struct identity root;
	json_t *names; /* an object of name, path and servers, as the conf file last had them */

	struct former_roots former;
	json_t *standings; /* an object from a server's address or name to a word; or NULL */
	json_t *mounts;    /* as mounted_paths_format() gives them; or NULL */
};

/* Returns NULL, or what is wrong. On success the caller must clear the entry. */
const char *entry_parse(struct entry *entry, json_t *json);
void entry_clear(struct entry *entry);

/* The caller frees the text. */
char *entry_format(const struct entry *entry);

void entry_set_names(struct entry *entry, const struct config_export *config);
const char *entry_name(const struct entry *entry);

enum server_standing entry_standing(const struct entry *entry, const char *server);

/* Returns whether that is a change. Once an address is confirmed, no server is presumed. */
bool entry_set_standing(struct entry *entry, const char *server, enum server_standing standing);

/* For a file that has an identity and no standings, presumes all the servers that it lists. */
void entry_presume_servers(struct entry *entry);

/* Whether some server is presumed that is not in the conf file any more. */
bool entry_lacks_presumed(const struct entry *entry);

/* The same name and path. */
bool entry_matches(const struct entry *entry, const struct config_export *config);

/* The same path on one of the same servers: an export that was renamed. */
bool entry_resembles(const struct entry *entry, const struct config_export *config);

#endif
