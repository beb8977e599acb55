/* Fuzzes the decoder of invalidation batches. A batch fails, or encodes to the same bytes. */
#include <assert.h>
#include <string.h>

#include "proxy/invalidation/inval_event.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct inval_batch_reader reader = inval_batch_open(data, size);
	struct inval_batch again;
	struct inval_event event;
	bool fits = true;

	inval_batch_init(&again, reader.sender);
	if (reader.format == 2) {
		inval_batch_init_leased(&again, reader.sender);
		inval_batch_set_lease(&again, reader.lease);
	}
	while (inval_batch_next(&reader, &event)) {
		assert(event.object.size <= NFS3_FHSIZE);
		fits &= inval_batch_add(&again, &event);
	}
	if (!reader.failed && size <= INVAL_BATCH_MAX_SIZE)
		assert(fits && again.size == size && memcmp(again.bytes, data, size) == 0);
	return 0;
}
