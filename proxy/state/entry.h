/* What is saved of one export, and its form as JSON. doc/architecture.md gives the format. Pure. */
#ifndef PROXY_STATE_ENTRY_H
#define PROXY_STATE_ENTRY_H

#include <jansson.h>

#include "proxy/config/config.h"
#include "proxy/link/identity.h"

struct entry {
	struct handle_tag tag;
	bool identified;
	struct identity root;
	json_t *names; /* an object of name, path and servers, as the conf file last had them */
};

/* Returns NULL, or what is wrong. On success the caller must release entry->names. */
const char *entry_parse(struct entry *entry, json_t *json);

/* The caller frees the text. */
char *entry_format(const struct entry *entry);

void entry_set_names(struct entry *entry, const struct config_export *config);
const char *entry_name(const struct entry *entry);

/* The same name and path. */
bool entry_matches(const struct entry *entry, const struct config_export *config);

/* The same path on one of the same servers: an export that was renamed. */
bool entry_resembles(const struct entry *entry, const struct config_export *config);

#endif
