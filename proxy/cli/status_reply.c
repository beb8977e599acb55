#include "proxy/cli/status_reply.h"

#include "proxy/cli/field.h"

size_t
status_reply_count_links(const json_t *export, const char *state)
{
	const json_t *links = json_object_get(export, "links"), *link;
	size_t i, count = 0;

	json_array_foreach(links, i, link)
		count += field_state_is(link, state);
	return count;
}

enum status_code
status_reply_export_code(const json_t *export)
{
	const json_t *links = json_object_get(export, "links");
	size_t up = status_reply_count_links(export, "up");

	if (!json_is_array(links))
		return STATUS_CODE_NO_ANSWER;
	if (up == 0)
		return STATUS_CODE_DOWN;
	if (up + status_reply_count_links(export, "drained") < json_array_size(links) ||
	    strcmp(field_text(export, "health"), "degraded") == 0)
		return STATUS_CODE_DEGRADED;
	return STATUS_CODE_OK;
}

enum status_code
status_reply_code(const json_t *status)
{
	const json_t *exports = json_object_get(status, "exports"), *export;
	enum status_code worst = STATUS_CODE_OK;
	size_t i;

	if (field_integer(status, "format") != STATUS_REPLY_FORMAT || !json_is_array(exports))
		return STATUS_CODE_NO_ANSWER;
	json_array_foreach(exports, i, export) {
		enum status_code code = status_reply_export_code(export);

		if (code > worst)
			worst = code;
	}
	return worst;
}
