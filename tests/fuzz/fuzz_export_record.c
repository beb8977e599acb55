/* Checks that any export record is either rejected, or unchanged by a second parse and format. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/state_file.h"
#include "proxy/state/export_record.h"
#include "proxy/state/mounted_paths.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the list of mounted paths as the daemon would save it, or NULL if it is rejected. */
static json_t *
save_mounts_again(json_t *mounts)
{
	struct mounted_paths *table = mounted_paths_new();
	json_t *saved = mounted_paths_parse(table, mounts) ? mounted_paths_format(table) : NULL;

	mounted_paths_free(table);
	return saved;
}

static void
check_mounts(json_t *mounts)
{
	json_t *first = save_mounts_again(mounts), *second = save_mounts_again(first);

	assert(first == NULL || json_equal(first, second));
	json_decref(first);
	json_decref(second);
}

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
		check_mounts(record.mounts);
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
