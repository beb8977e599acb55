/* Any state file is either refused, or saved again as one that loads the same. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/state/entry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns NULL if the text is refused. */
static char *
save_again(const char *text, size_t size)
{
	struct config_server server = { .host = "nas" };
	struct config_export config = {
		.name = "/data", .path = "/vol", .servers = &server, .server_count = 1
	};
	json_t *json = json_loadb(text, size, 0, NULL);
	struct entry entry;
	char *saved = NULL;

	if (json != NULL && entry_parse(&entry, json) == NULL) {
		assert(entry_name(&entry) != NULL && entry.root.handle.size <= NFS3_FHSIZE);
		saved = entry_format(&entry);
		if (entry_matches(&entry, &config) || entry_resembles(&entry, &config))
			assert(strstr(saved, config.path) != NULL);
		entry_clear(&entry);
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
