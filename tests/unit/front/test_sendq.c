/* Tests the send queue with partial writes and a closed peer, without splicing. */
#include "tests/unit/nfs/check.h"

#include <sys/socket.h>
#include <unistd.h>

#include "proxy/front/sendq.h"

#define MAX_BYTES 1048576

static struct mem_budget budget;
static struct mem_share share = { .budget = &budget };
static struct sendq sendq;
static int pair[2];

static void
start(void)
{
	mem_budget_init(&budget, MAX_BYTES);
	sendq_init(&sendq);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	assert_int_equal(setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){ 2501 }, sizeof(int)),
			 0);
}

/*
 * Queues a reply. Writes what the peer should receive to `expected`, which must be zeroed, and
 * returns its size.
 */
static size_t
add_reply(uint32_t size, char *expected)
{
	struct buffer *record = buffer_new(size);
	uint32_t padded = (size + 3) / 4 * 4, head[] = { htonl(0x80000004 + padded), size };
	struct encoded_reply encoded = {
		{ &head[1], 4 }, { record->data, size }, record, { &share, 1 }
	};

	for (size_t i = 0; i < size; i++)
		record->data[i] = (char)(i % 251 + 1);
	memcpy(mempcpy(expected, head, sizeof(head)), record->data, size);
	assert_int_equal(mem_budget_admit(encoded.charge, 1), ADMIT_NOW);
	sendq_add(&sendq, &encoded);
	buffer_release(record);
	return sizeof(head) + padded;
}

static void
partial_writes_resume_where_they_stopped(void **state)
{
	static char expected[MAX_BYTES], got[MAX_BYTES];
	size_t total = 0, received = 0, rounds = 0;
	enum sendq_state status;

	(void)state;
	start();
	for (uint32_t size = 0; size < 600; size++)
		total += add_reply(size == 300 ? 100001 : size, expected + total);
	do {
		bool progress = false;
		ssize_t size;

		status = sendq_flush(&sendq, pair[0], &progress, 2);
		assert_true(progress);
		assert_int_equal(budget.used, sendq.count);
		size = read(pair[1], got + received, MAX_BYTES - received);
		assert_true(size > 0);
		received += (size_t)size;
		rounds++;
	} while (status == SENDQ_BLOCKED);
	assert_int_equal(status, SENDQ_EMPTY);
	assert_true(rounds > 10);
	assert_int_equal(received, total);
	assert_memory_equal(got, expected, total);
	close(pair[0]);
	close(pair[1]);
}

static void
a_closed_peer_breaks_the_queue_and_clearing_uncharges(void **state)
{
	bool progress = false;
	char expected[16];

	(void)state;
	start();
	add_reply(5, expected);
	close(pair[1]);
	assert_int_equal(sendq_flush(&sendq, pair[0], &progress, 2), SENDQ_BROKEN);
	assert_false(progress);
	sendq_clear(&sendq, 2);
	assert_int_equal(budget.used, 0);
	close(pair[0]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(partial_writes_resume_where_they_stopped),
		cmocka_unit_test(a_closed_peer_breaks_the_queue_and_clearing_uncharges),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
