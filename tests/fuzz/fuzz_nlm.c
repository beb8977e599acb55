/*
 * Fuzzes the byte stream to our lock manager's port. The first byte of the input decides whether
 * the peer is trusted.
 */
#include "proxy/locks/nlm_server.h"
#include "tests/fuzz/lock_fixture.h"

#define MAX_RECORD 8192

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The peer has no stream, so replies are encoded and discarded. */
	struct nlm_peer peer = { .refcount = 1 };
	struct iovec input;
	struct lock_table table;
	bool served = true;

	if (size == 0)
		return 0;
	peer.trusted = data[0] % 2 != 0;
	input = (struct iovec){ (void *)(data + 1), size - 1 };
	open_lock_table(&table);
	while (served && record_feed(&peer.reader, &input, MAX_RECORD) == RECORD_COMPLETE) {
		struct buffer *record = record_take(&peer.reader);

		served = nlm_server_dispatch(&table, &peer, record);
		buffer_release(record);
		event_base_loop(table.base, EVLOOP_NONBLOCK);
	}
	record_reader_clear(&peer.reader);
	assert(peer.trusted || table.owner_count == 0);
	close_lock_table(&table);
	assert(peer.refcount == 1);
	return 0;
}
