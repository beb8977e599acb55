/* Tests the send queue's splicing over TCP, and its fallback to copying. */
#include "tests/unit/lib/tcp_pair.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "proxy/front/sendq.h"

#define MAX_BYTES (4 << 20)
#define SMALL_SOCKET 4096
#define LARGE_SOCKET (1 << 20)
#define TIMEOUT_MS 30000

static struct mem_budget budget;
static struct mem_share share = { .budget = &budget };
static struct sendq sendq;
static int pair[2];
static char expected[MAX_BYTES], got[MAX_BYTES];
static size_t total, received, spliced;

/* This is how many more calls of each kind succeed. A negative number means all. */
static struct syscall_quota {
	int pipes, vmsplices, splices;
} allowed;

static void *watched;

/* The linker's --wrap option sends the send queue's calls to these functions. */
void real_free(void *memory) __asm__("__real_free");
void reusing_free(void *memory) __asm__("__wrap_free");
int raw_munlock(const void *memory, size_t size) __asm__("__wrap_munlock");
int limited_pipe2(int fds[2], int flags) __asm__("__wrap_pipe2");
ssize_t limited_vmsplice(int fd, const struct iovec *pages, size_t count,
			 unsigned flags) __asm__("__wrap_vmsplice");
ssize_t limited_splice(int from, void *from_offset, int to, void *to_offset, size_t size,
		       unsigned flags) __asm__("__wrap_splice");

/* Overwrites freed memory, as its next owner would, whichever allocator is in use. */
void
reusing_free(void *memory)
{
	if (memory != NULL)
		explicit_bzero(memory, malloc_usable_size(memory));
	if (memory == watched)
		watched = NULL;
	real_free(memory);
}

/* The sanitizers replace mlock() and munlock() with functions that do nothing. */
int
raw_munlock(const void *memory, size_t size)
{
	return (int)syscall(SYS_munlock, memory, size);
}

static bool
should_fail(int *quota, int error)
{
	errno = error;
	return (*quota)-- == 0;
}

int
limited_pipe2(int fds[2], int flags)
{
	return should_fail(&allowed.pipes, EMFILE) ? -1 : (int)syscall(SYS_pipe2, fds, flags);
}

ssize_t
limited_vmsplice(int fd, const struct iovec *pages, size_t count, unsigned flags)
{
	return should_fail(&allowed.vmsplices, ENOMEM)
		       ? -1
		       : syscall(SYS_vmsplice, fd, pages, count, flags);
}

ssize_t
limited_splice(int from, void *from_offset, int to, void *to_offset, size_t size, unsigned flags)
{
	ssize_t moved;

	if (should_fail(&allowed.splices, EPERM))
		return -1;
	moved = syscall(SYS_splice, from, from_offset, to, to_offset, size, flags);
	spliced += moved > 0 ? (size_t)moved : 0;
	return moved;
}

static void
start(int socket_size)
{
	allowed = (struct syscall_quota){ -1, -1, -1 };
	total = received = spliced = 0;
	memset(expected, 0, sizeof(expected));
	mem_budget_init(&budget, MAX_BYTES);
	sendq_init(&sendq);
	tcp_pair(pair, socket_size);
}

static void
stop(void)
{
	sendq_clear(&sendq, 2);
	assert_int_equal(budget.used, 0);
	close(pair[0]);
	close(pair[1]);
}

/*
 * Queues a reply whose data begins `skip` bytes into a new buffer. The queue then has the only
 * reference to that buffer.
 */
static struct buffer *
add_reply(uint32_t skip, uint32_t size, bool immutable)
{
	struct buffer *record = buffer_new(skip + size);
	uint32_t padded = (size + 3) / 4 * 4, head[] = { htonl(0x80000004 + padded), size };
	char *data = record->data + skip;
	struct encoded_reply encoded = { { &head[1], 4 }, { data, size }, record, { &share, 1 } };

	for (size_t i = 0; i < size; i++)
		data[i] = (char)((total + i) % 251 + 1);
	record->immutable = immutable;
	memcpy(mempcpy(expected + total, head, sizeof(head)), data, size);
	total += sizeof(head) + padded;
	assert_int_equal(mem_budget_admit(encoded.charge, 1), ADMIT_NOW);
	sendq_add(&sendq, &encoded);
	buffer_release(record);
	return record;
}

static enum sendq_state
flush(void)
{
	return sendq_flush(&sendq, pair[0], &(bool){ false }, 2);
}

static size_t
receive(void)
{
	ssize_t size;

	assert_int_equal(poll(&(struct pollfd){ pair[1], POLLIN, 0 }, 1, TIMEOUT_MS), 1);
	size = read(pair[1], got + received, MAX_BYTES - received);
	assert_true(size >= 0);
	received += (size_t)size;
	return (size_t)size;
}

static void
deliver_all(void)
{
	while (received < total) {
		struct pollfd fds[] = { { pair[1], POLLIN, 0 }, { pair[0], POLLOUT, 0 } };
		enum sendq_state status = flush();

		assert_int_not_equal(status, SENDQ_BROKEN);
		assert_true(poll(fds, status == SENDQ_BLOCKED ? 2 : 1, TIMEOUT_MS) > 0);
		if (fds[0].revents != 0)
			assert_true(receive() > 0);
	}
	assert_int_equal(sendq.count, 0);
	assert_int_equal(received, total);
	assert_true(memcmp(got, expected, total) == 0);
}

/* Only whole pages are spliced, so where pages are large, the replies must be too. */
static uint32_t
at_least_pages(uint32_t size, uint32_t pages)
{
	return MAX(size, pages * (uint32_t)getpagesize());
}

static void
add_mixed_replies(void)
{
	for (uint32_t i = 0; i < 6; i++) {
		add_reply(i * 1021, at_least_pages(65536, 6) + i * 4099, true);
		add_reply(0, i % 3 * 7, true);
		add_reply(i, 50001, i % 2 == 0);
	}
}

static void
splices_resume_where_they_stopped(void **state)
{
	(void)state;
	start(SMALL_SOCKET);
	add_mixed_replies();
	assert_int_equal(flush(), SENDQ_BLOCKED);
	deliver_all();
	assert_in_range(spliced, total / 2, total);
	stop();
}

static void
a_reply_may_be_larger_than_the_pipe(void **state)
{
	(void)state;
	start(LARGE_SOCKET);
	assert_true(sendq_open_pipe(&sendq));
	assert_true(fcntl(sendq.pipe.fds[1], F_SETPIPE_SZ, SMALL_SOCKET) > 0);
	add_reply(3, 1 << 20, true);
	deliver_all();
	assert_in_range(spliced, total / 2, total);
	stop();
}

static void
a_buffer_that_may_change_is_copied(void **state)
{
	(void)state;
	start(LARGE_SOCKET);
	add_reply(0, 1 << 18, false);
	deliver_all();
	assert_int_equal(spliced, 0);
	stop();
}

static void
memory_is_reused_before_the_reader_reads(void **state)
{
	uint32_t size = at_least_pages(60000, 2);

	(void)state;
	for (int locked = 0; locked <= 1; locked++) {
		start(LARGE_SOCKET);
		watched = add_reply(5, size, true);
		if (locked)
			assert_int_equal(syscall(SYS_mlock, watched, size), 0);
		assert_int_equal(flush(), SENDQ_EMPTY);
		assert_true(spliced > 0);
		assert_null(watched);
		deliver_all();
		stop();
	}
}

static void
a_refusal_at_any_point_falls_back_to_copying(void **state)
{
	static const struct syscall_quota rows[] = {
		{ 0, -1, -1 }, { -1, 0, -1 }, { -1, 2, -1 }, { -1, -1, 0 }, { -1, -1, 3 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		start(4 * SMALL_SOCKET);
		allowed = rows[i];
		add_mixed_replies();
		deliver_all();
		/* A shortage of descriptors is temporary, so the next reply tries again. */
		assert_int_equal(sendq.pipe.unavailable, rows[i].pipes != 0);
		assert_int_equal(spliced > 0, rows[i].pipes == 0 || rows[i].vmsplices > 0 ||
						      rows[i].splices > 0);
		stop();
	}
}

static void
block_during_a_splice(void)
{
	start(4 * SMALL_SOCKET);
	watched = add_reply(0, 1 << 20, true);
	assert_int_equal(flush(), SENDQ_BLOCKED);
	/* The bytes before the first whole page may have filled the socket. */
	while (spliced == 0) {
		receive();
		assert_int_equal(flush(), SENDQ_BLOCKED);
	}
	assert_true(sendq.pipe.queued > 0);
}

static void
sent_data_stays_intact_after_closing(void **state)
{
	(void)state;
	block_during_a_splice();
	sendq_clear(&sendq, 2);
	assert_null(watched);
	assert_int_equal(shutdown(pair[0], SHUT_WR), 0);
	while (receive() > 0)
		;
	assert_in_range(received, spliced, total - 1);
	assert_true(memcmp(got, expected, received) == 0);
	stop();
}

static void
a_peer_that_closes_during_a_splice_breaks_the_queue(void **state)
{
	int end;

	(void)state;
	block_during_a_splice();
	end = sendq.pipe.fds[0];
	close(pair[1]);
	pair[1] = -1;
	assert_int_equal(poll(&(struct pollfd){ pair[0], 0, 0 }, 1, TIMEOUT_MS), 1);
	assert_int_equal(flush(), SENDQ_BROKEN);
	stop();
	assert_null(watched);
	assert_int_equal(fcntl(end, F_GETFD), -1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(splices_resume_where_they_stopped),
		cmocka_unit_test(a_reply_may_be_larger_than_the_pipe),
		cmocka_unit_test(a_buffer_that_may_change_is_copied),
		cmocka_unit_test(memory_is_reused_before_the_reader_reads),
		cmocka_unit_test(a_refusal_at_any_point_falls_back_to_copying),
		cmocka_unit_test(sent_data_stays_intact_after_closing),
		cmocka_unit_test(a_peer_that_closes_during_a_splice_breaks_the_queue),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
