#include "tests/unit/proxy/tcp.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "proxy/front/outbox.h"

#define MOST (4 << 20)
#define TINY 4096
#define ROOMY (1 << 20)
#define PATIENCE_MS 30000

static struct budget budget;
static struct share share = { .budget = &budget };
static struct outbox outbox;
static int pair[2];
static char expected[MOST], got[MOST];
static size_t total, received, lent;

/* How many more calls of each kind succeed; negative for all. */
static struct allowance {
	int pipes, loans, splices;
} allowed;

static void *watched;

/* The linker sends the outbox's calls here. */
void real_free(void *memory) __asm__("__real_free");
void reusing_free(void *memory) __asm__("__wrap_free");
int true_munlock(const void *memory, size_t size) __asm__("__wrap_munlock");
int limited_pipe2(int ends[2], int flags) __asm__("__wrap_pipe2");
ssize_t limited_vmsplice(int fd, const struct iovec *pages, size_t count,
			 unsigned flags) __asm__("__wrap_vmsplice");
ssize_t limited_splice(int from, void *from_offset, int to, void *to_offset, size_t size,
		       unsigned flags) __asm__("__wrap_splice");

/* Does what the memory's next owner would, whatever the allocator. */
void
reusing_free(void *memory)
{
	if (memory != NULL)
		explicit_bzero(memory, malloc_usable_size(memory));
	if (memory == watched)
		watched = NULL;
	real_free(memory);
}

/* The sanitizers' mlock() and munlock() do nothing. */
int
true_munlock(const void *memory, size_t size)
{
	return (int)syscall(SYS_munlock, memory, size);
}

static bool
refuses(int *allowance, int error)
{
	errno = error;
	return (*allowance)-- == 0;
}

int
limited_pipe2(int ends[2], int flags)
{
	return refuses(&allowed.pipes, EMFILE) ? -1 : (int)syscall(SYS_pipe2, ends, flags);
}

ssize_t
limited_vmsplice(int fd, const struct iovec *pages, size_t count, unsigned flags)
{
	return refuses(&allowed.loans, ENOMEM) ? -1
					       : syscall(SYS_vmsplice, fd, pages, count, flags);
}

ssize_t
limited_splice(int from, void *from_offset, int to, void *to_offset, size_t size, unsigned flags)
{
	ssize_t moved;

	if (refuses(&allowed.splices, EPERM))
		return -1;
	moved = syscall(SYS_splice, from, from_offset, to, to_offset, size, flags);
	lent += moved > 0 ? (size_t)moved : 0;
	return moved;
}

static void
start(int room)
{
	allowed = (struct allowance){ -1, -1, -1 };
	total = received = lent = 0;
	memset(expected, 0, sizeof(expected));
	budget_init(&budget, MOST);
	outbox_init(&outbox);
	tcp_pair(pair, room);
}

static void
stop(void)
{
	outbox_clear(&outbox, 2);
	assert_int_equal(budget.used, 0);
	close(pair[0]);
	close(pair[1]);
}

/* Leaves the outbox with the only hold of a buffer, of which it is to send all but `skip` bytes. */
static struct buffer *
add(uint32_t skip, uint32_t size, bool lasting)
{
	struct buffer *record = buffer_new(skip + size);
	uint32_t padded = (size + 3) / 4 * 4, head[] = { htonl(0x80000004 + padded), size };
	char *data = record->data + skip;
	struct answer answer = { { &head[1], 4 }, { data, size }, record, { &share, 1 } };

	for (size_t i = 0; i < size; i++)
		data[i] = (char)((total + i) % 251 + 1);
	record->lasting = lasting;
	memcpy(mempcpy(expected + total, head, sizeof(head)), data, size);
	total += sizeof(head) + padded;
	assert_int_equal(budget_admit(answer.charge, 1), ADMIT_NOW);
	outbox_add(&outbox, &answer);
	buffer_release(record);
	return record;
}

static enum outbox_state
flush(void)
{
	return outbox_flush(&outbox, pair[0], &(bool){ false }, 2);
}

static size_t
receive(void)
{
	ssize_t size;

	assert_int_equal(poll(&(struct pollfd){ pair[1], POLLIN, 0 }, 1, PATIENCE_MS), 1);
	size = read(pair[1], got + received, MOST - received);
	assert_true(size >= 0);
	received += (size_t)size;
	return (size_t)size;
}

static void
deliver_all(void)
{
	while (received < total) {
		struct pollfd ends[] = { { pair[1], POLLIN, 0 }, { pair[0], POLLOUT, 0 } };
		enum outbox_state status = flush();

		assert_int_not_equal(status, OUTBOX_BROKEN);
		assert_true(poll(ends, status == OUTBOX_BLOCKED ? 2 : 1, PATIENCE_MS) > 0);
		if (ends[0].revents != 0)
			assert_true(receive() > 0);
	}
	assert_int_equal(outbox.count, 0);
	assert_int_equal(received, total);
	assert_true(memcmp(got, expected, total) == 0);
}

static void
add_a_mixture(void)
{
	for (uint32_t i = 0; i < 6; i++) {
		add(i * 1021, 65536 + i * 4099, true);
		add(0, i % 3 * 7, true);
		add(i, 50001, i % 2 == 0);
	}
}

static void
loans_resume_where_they_stopped(void **state)
{
	(void)state;
	start(TINY);
	add_a_mixture();
	assert_int_equal(flush(), OUTBOX_BLOCKED);
	deliver_all();
	assert_in_range(lent, total / 2, total);
	stop();
}

static void
a_loan_may_be_larger_than_the_pipe(void **state)
{
	(void)state;
	start(ROOMY);
	assert_true(conduit_ready(&outbox.conduit));
	assert_true(fcntl(outbox.conduit.ends[1], F_SETPIPE_SZ, TINY) > 0);
	add(3, 1 << 20, true);
	deliver_all();
	assert_in_range(lent, total / 2, total);
	stop();
}

static void
a_buffer_that_may_change_is_copied(void **state)
{
	(void)state;
	start(ROOMY);
	add(0, 1 << 18, false);
	deliver_all();
	assert_int_equal(lent, 0);
	stop();
}

static void
memory_is_reused_before_the_reader_reads(void **state)
{
	(void)state;
	for (int locked = 0; locked <= 1; locked++) {
		start(ROOMY);
		watched = add(5, 60000, true);
		if (locked)
			assert_int_equal(syscall(SYS_mlock, watched, 60000), 0);
		assert_int_equal(flush(), OUTBOX_EMPTY);
		assert_true(lent > 0);
		assert_null(watched);
		deliver_all();
		stop();
	}
}

static void
a_refusal_at_any_point_falls_back_to_copying(void **state)
{
	static const struct allowance rows[] = {
		{ 0, -1, -1 }, { -1, 0, -1 }, { -1, 2, -1 }, { -1, -1, 0 }, { -1, -1, 3 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		start(4 * TINY);
		allowed = rows[i];
		add_a_mixture();
		deliver_all();
		/* A lack of descriptors passes, so the next loan tries again. */
		assert_int_equal(outbox.conduit.refused, rows[i].pipes != 0);
		assert_int_equal(lent > 0,
				 rows[i].pipes == 0 || rows[i].loans > 0 || rows[i].splices > 0);
		stop();
	}
}

static void
block_within_a_loan(void)
{
	start(4 * TINY);
	watched = add(0, 1 << 20, true);
	assert_int_equal(flush(), OUTBOX_BLOCKED);
	assert_true(lent > 0 && outbox.conduit.held > 0);
}

static void
what_was_sent_stays_right_after_hanging_up(void **state)
{
	(void)state;
	block_within_a_loan();
	outbox_clear(&outbox, 2);
	assert_null(watched);
	assert_int_equal(shutdown(pair[0], SHUT_WR), 0);
	while (receive() > 0)
		;
	assert_in_range(received, lent, total - 1);
	assert_true(memcmp(got, expected, received) == 0);
	stop();
}

static void
a_peer_that_leaves_within_a_loan_breaks_it(void **state)
{
	int end;

	(void)state;
	block_within_a_loan();
	end = outbox.conduit.ends[0];
	close(pair[1]);
	pair[1] = -1;
	assert_int_equal(poll(&(struct pollfd){ pair[0], 0, 0 }, 1, PATIENCE_MS), 1);
	assert_int_equal(flush(), OUTBOX_BROKEN);
	stop();
	assert_null(watched);
	assert_int_equal(fcntl(end, F_GETFD), -1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loans_resume_where_they_stopped),
		cmocka_unit_test(a_loan_may_be_larger_than_the_pipe),
		cmocka_unit_test(a_buffer_that_may_change_is_copied),
		cmocka_unit_test(memory_is_reused_before_the_reader_reads),
		cmocka_unit_test(a_refusal_at_any_point_falls_back_to_copying),
		cmocka_unit_test(what_was_sent_stays_right_after_hanging_up),
		cmocka_unit_test(a_peer_that_leaves_within_a_loan_breaks_it),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
