/* Checks that any export record is either rejected, or unchanged by a second parse and format. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/state_file.h"
#include "proxy/state/export_record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Parses the text and formats it again. Returns NULL if the text is rejected. */
static char *
save_again(const char *text, size_t size)
{
	struct config_server server = { .host = "nas" };
	struct config_export config = {
		.name = "/data", .path = "/vol", .servers = &server, .server_count = 1
	};
	json_t *json = json_loadb(text, size, 0, NULL);
	struct export_record record;
	char *saved = NULL;

	if (state_file_check_format(json, EXPORT_RECORD_FORMAT) == NULL &&
	    export_record_parse(&record, json) == NULL) {
		assert(export_record_name(&record) != NULL &&
		       record.root.handle.size <= NFS3_FHSIZE);
		saved = export_record_format(&record);
		if (export_record_matches(&record, &config) ||
		    export_record_matches_renamed(&record, &config))
			assert(strstr(saved, config.path) != NULL);
		export_record_clear(&record);
	}
	json_decref(json);
	return saved;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *first = save_again((const char *)data, size);

	if (first != NULL) {
		char *second = save_again(first, strlen(first));

		assert(second != NULL && strcmp(first, second) == 0);
		free(second);
	}
	free(first);
	return 0;
}
