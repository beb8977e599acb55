/* A locks.jsonl, read in boot 1. The event loop never turns, so nothing is sent or saved. */
#include "proxy/base/log.h"
#include "proxy/locks/records.h"
#include "tests/fuzz/desk.h"

void __wrap_log_at(enum config_log_level level, const char *format, ...);

/* Nearly every input would log its damaged lines. */
void
__wrap_log_at(enum config_log_level level, const char *format, ...)
{
	(void)level, (void)format;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = size > 0 ? fmemopen((void *)data, size, "r") : NULL;
	const struct holding *holding;
	struct desk desk;

	if (file == NULL)
		return 0;
	open_desk(&desk);
	records_read(&desk, file, 1);
	fclose(file);
	TAILQ_FOREACH(holding, &desk.holdings, entry) {
		assert(holding->post != NULL);
		assert(holding->caller.group_count <= CREDENTIAL_MAX_GROUPS);
		assert(!holding->ownerless || holding->held.count == 0);
	}
	close_desk(&desk);
	return 0;
}
