#include "nfs/export_list.h"

#include <string.h>

#include "nfs/path.h"

uint32_t
zdr_export_list(ZDR *zdr, struct export_list *list)
{
	if (zdr->x_op != ZDR_DECODE)
		return zdr_bool(zdr, &(bool_t){ FALSE });
	list->entries = zdr->buf + zdr->pos;
	list->size = (uint32_t)(zdr->size - zdr->pos);
	return TRUE;
}

/* Reads the next string of an XDR list, either of exports or of one export's clients. */
static bool
next_string(ZDR *zdr, char text[WIRE_MAX_STRING + 1])
{
	bool_t more = FALSE;
	char *bytes = NULL;
	uint32_t size = 0;

	if (!zdr_bool(zdr, &more) || !more || !zdr_bytes(zdr, &bytes, &size, WIRE_MAX_STRING))
		return false;
	snprintf(text, WIRE_MAX_STRING + 1, "%.*s", (int)size, size > 0 ? bytes : "");
	return true;
}

bool
export_list_find(const struct export_list *list, const char *path, char found[WIRE_MAX_STRING + 1])
{
	char text[WIRE_MAX_STRING + 1];
	bool any = false;
	ZDR zdr;

	if (list->entries == NULL)
		return false;
	zdrmem_create(&zdr, list->entries, list->size, ZDR_DECODE);
	while (next_string(&zdr, text)) {
		if (path_normalize(text) && path_below(path, text) != NULL &&
		    (!any || strlen(text) > strlen(found))) {
			memcpy(found, text, strlen(text) + 1);
			any = true;
		}
		while (next_string(&zdr, text))
			continue;
	}
	return any;
}

bool
export_list_next_below(const struct export_list *list, const char *prefix, const char *after,
		       char next[MNTPATHLEN + 1])
{
	char text[WIRE_MAX_STRING + 1], first[MNTPATHLEN + 1] = "";
	ZDR zdr;

	if (list->entries == NULL)
		return false;
	zdrmem_create(&zdr, list->entries, list->size, ZDR_DECODE);
	while (next_string(&zdr, text)) {
		const char *below = strlen(text) < MNTPATHLEN && path_normalize(text)
					    ? path_below(text, prefix)
					    : NULL;

		if (below != NULL && strcmp(below, after) > 0 &&
		    (first[0] == '\0' || strcmp(below, first) < 0))
			memcpy(first, below, strlen(below) + 1);
		while (next_string(&zdr, text))
			continue;
	}
	memcpy(next, first, strlen(first) + 1);
	return next[0] != '\0';
}
