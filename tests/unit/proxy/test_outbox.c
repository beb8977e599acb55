#include "tests/unit/nfs/check.h"

#include <sys/socket.h>
#include <unistd.h>

#include "proxy/front/outbox.h"

#define MOST 1048576

static struct budget budget;
static struct share share = { .budget = &budget };
static struct outbox outbox;
static int pair[2];

static void
start(void)
{
	budget_init(&budget, MOST);
	outbox_init(&outbox);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	assert_int_equal(setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){ 2501 }, sizeof(int)),
			 0);
}

/* Writes what the peer should get into zeroed space, and returns its size. */
static size_t
add(uint32_t size, char *expected)
{
	struct buffer *record = buffer_new(size);
	uint32_t padded = (size + 3) / 4 * 4, head[] = { htonl(0x80000004 + padded), size };
	struct answer answer = { { &head[1], 4 }, { record->data, size }, record, { &share, 1 } };

	for (size_t i = 0; i < size; i++)
		record->data[i] = (char)(i % 251 + 1);
	memcpy(mempcpy(expected, head, sizeof(head)), record->data, size);
	assert_int_equal(budget_admit(answer.charge, 1), ADMIT_NOW);
	outbox_add(&outbox, &answer);
	buffer_release(record);
	return sizeof(head) + padded;
}

static void
partial_writes_resume_where_they_stopped(void **state)
{
	static char expected[MOST], got[MOST];
	size_t total = 0, received = 0, rounds = 0;
	enum outbox_state status;

	(void)state;
	start();
	for (uint32_t size = 0; size < 600; size++)
		total += add(size == 300 ? 100001 : size, expected + total);
	do {
		bool progress = false;
		ssize_t size;

		status = outbox_flush(&outbox, pair[0], &progress, 2);
		assert_true(progress);
		assert_int_equal(budget.used, outbox.count);
		size = read(pair[1], got + received, MOST - received);
		assert_true(size > 0);
		received += (size_t)size;
		rounds++;
	} while (status == OUTBOX_BLOCKED);
	assert_int_equal(status, OUTBOX_EMPTY);
	assert_true(rounds > 10);
	assert_int_equal(received, total);
	assert_memory_equal(got, expected, total);
	close(pair[0]);
	close(pair[1]);
}

static void
a_closed_peer_breaks_it_and_clearing_refunds(void **state)
{
	bool progress = false;
	char expected[16];

	(void)state;
	start();
	add(5, expected);
	close(pair[1]);
	assert_int_equal(outbox_flush(&outbox, pair[0], &progress, 2), OUTBOX_BROKEN);
	assert_false(progress);
	outbox_clear(&outbox, 2);
	assert_int_equal(budget.used, 0);
	close(pair[0]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(partial_writes_resume_where_they_stopped),
		cmocka_unit_test(a_closed_peer_breaks_it_and_clearing_refunds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
