#include "proxy/admin/coherence_status.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

static json_t *
describe_finding(const struct incoherence *finding, int64_t now)
{
	char first[ADDRESS_TEXT_SIZE], second[ADDRESS_TEXT_SIZE];

	return must(json_pack("{s:[s, s], s:s, s:I}", "servers",
			      address_format(&finding->servers[0], first),
			      address_format(&finding->servers[1], second), "about",
			      finding->kind == DISAGREEMENT_NAME ? "name" : "attributes", "since_s",
			      (json_int_t)((now - finding->found_at) / SECOND)));
}

void
coherence_status_add(struct coherence *coherence, json_t *export, json_t *warnings, int64_t now)
{
	struct incoherence finding = coherence_get_incoherence(coherence);
	bool found = finding.kind != DISAGREEMENT_NONE;

	if (found) {
		char *text = coherence_format_warning(coherence, &finding);

		json_array_append_new(warnings, json_string(text));
		free(text);
	}
	json_object_update_new(
		export, must(json_pack("{s:b, s:o, s:I}", "incoherent", found, "disagreement",
				       found ? describe_finding(&finding, now) : json_null(),
				       "doubted_replies", (json_int_t)coherence->suspect_replies)));
}
