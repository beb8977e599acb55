#include "proxy/cli/verdict.h"

#include <string.h>

#include "proxy/cli/fields.h"

size_t
verdict_count_links(const json_t *export, const char *state)
{
	const json_t *links = json_object_get(export, "links"), *link;
	size_t i, count = 0;

	json_array_foreach(links, i, link)
		count += strcmp(text_of(link, "state"), state) == 0;
	return count;
}

enum verdict
verdict_of_export(const json_t *export)
{
	const json_t *links = json_object_get(export, "links");
	size_t up = verdict_count_links(export, "up");

	if (!json_is_array(links))
		return VERDICT_NO_ANSWER;
	if (up == 0)
		return VERDICT_DOWN;
	if (up + verdict_count_links(export, "drained") < json_array_size(links))
		return VERDICT_DEGRADED;
	return VERDICT_OK;
}

enum verdict
verdict_of_status(const json_t *status)
{
	const json_t *exports = json_object_get(status, "exports"), *export;
	enum verdict worst = VERDICT_OK;
	size_t i;

	if (integer_of(status, "format") != STATUS_FORMAT || !json_is_array(exports))
		return VERDICT_NO_ANSWER;
	json_array_foreach(exports, i, export) {
		enum verdict verdict = verdict_of_export(export);

		if (verdict > worst)
			worst = verdict;
	}
	return worst;
}
