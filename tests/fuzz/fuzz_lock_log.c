/*
 * Fuzzes the reader of locks.jsonl, with a boot id of 1. The event loop never runs, so nothing is
 * sent or saved.
 */
#include "proxy/locks/lock_log.h"
#include "tests/fuzz/checked_log.h"
#include "tests/fuzz/lock_fixture.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = size > 0 ? fmemopen((void *)data, size, "r") : NULL;
	const struct lock_owner *owner;
	struct lock_table table;

	if (file == NULL)
		return 0;
	open_lock_table(&table);
	lock_log_read(&table, file, 1);
	fclose(file);
	TAILQ_FOREACH(owner, &table.owners, entry) {
		assert(owner->host != NULL);
		assert(owner->caller.group_count <= CREDENTIAL_MAX_GROUPS);
		assert(!owner->orphan || owner->held.count == 0);
	}
	close_lock_table(&table);
	return 0;
}
