/* Any entry's plain text either fails, or is written again byte for byte. */
#include <assert.h>
#include <string.h>

#include "proxy/invalidation/news.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct bulletin_reader reader = bulletin_open(data, size);
	struct bulletin again;
	struct news news;
	bool fits = true;

	bulletin_begin(&again, reader.sender);
	while (bulletin_next(&reader, &news)) {
		assert(news.object.size <= NFS3_FHSIZE);
		fits &= bulletin_add(&again, &news);
	}
	if (!reader.failed && size <= BULLETIN_MAX_SIZE)
		assert(fits && again.size == size && memcmp(again.bytes, data, size) == 0);
	return 0;
}
