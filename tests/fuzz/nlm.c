/* A stream to our lock manager's port. The first byte of the input says whether it is trusted. */
#include "proxy/locks/nlm.h"

#include "tests/fuzz/desk.h"

#define MAX_RECORD 8192

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct peer peer = { .holds = 1 }; /* without a stream, so replies are only encoded */
	struct iovec input;
	struct desk desk;
	bool served = true;

	if (size == 0)
		return 0;
	peer.trusted = data[0] % 2 != 0;
	input = (struct iovec){ (void *)(data + 1), size - 1 };
	open_desk(&desk);
	while (served && record_feed(&peer.reader, &input, MAX_RECORD) == RECORD_COMPLETE) {
		struct buffer *record = record_take(&peer.reader);

		served = nlm_serve(&desk, &peer, record);
		buffer_release(record);
		event_base_loop(desk.base, EVLOOP_NONBLOCK);
	}
	record_reader_clear(&peer.reader);
	assert(peer.trusted || desk.holding_count == 0);
	close_desk(&desk);
	assert(peer.holds == 1);
	return 0;
}
