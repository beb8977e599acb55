/* Runs a connection against a scripted server on loopback, in plaintext and then under TLS. */
#include "tests/unit/link/tls_server.h"

#include <netinet/tcp.h>
#include <signal.h>
#include <stddef.h>

#include "nfs/record.h"
#include "nfs/rpc.h"
#include "proxy/link/nas_conn.h"

#define CALLS 1500 /* more than MAX_SENT in nas_conn.c */
#define SMALL_SOCKET 4096
#define LARGE_SOCKET (1 << 20)
#define TIMEOUT_S 60

/* A call's XID and its caller's uid are both its index in `calls` plus one. */
struct test_call {
	struct rpc_task task;
	struct call call;
	unsigned arrivals, completions;
	enum request_outcome outcome;
	bool has_reply;
};

static struct test_call calls[CALLS];
static unsigned count, completed, last_arrival, answered, conn_errors;
static struct event_base *base;
static struct nas_conn *conn;
static struct record_reader reader;
static int pair[2];

/* These are set only in the second run, under TLS. */
static struct tls_peer peer;
static SSL_CTX *server_context;
static SSL *server;

/* The linker substitutes this for connect_reserved_port(), so that the test needs no privileges. */
int connect_to_pair(const struct endpoints *endpoints,
		    struct errmsg *errmsg) __asm__("__wrap_connect_reserved_port");

int
connect_to_pair(const struct endpoints *endpoints, struct errmsg *errmsg)
{
	(void)endpoints, (void)errmsg;
	return pair[0];
}

static void
on_conn_error(void *context, struct nas_conn *failed, const char *reason)
{
	(void)context, (void)failed, (void)reason;
	conn = NULL;
	conn_errors++;
}

static void
on_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct test_call *call = &calls[task->xid - 1];

	call->completions++;
	call->outcome = outcome;
	call->has_reply = reply != NULL;
	completed++;
	if (reply != NULL)
		reply_clear(reply);
}

static void
on_abandon(struct rpc_task *task)
{
	task->call = NULL;
}

static void
run_loop_once(void)
{
	event_base_loop(base, EVLOOP_NONBLOCK);
}

static void
start(int buffer_size)
{
	static _Atomic int64_t last_rx_at;
	struct endpoints endpoints = { .server.any.sa_family = AF_INET };

	memset(calls, 0, sizeof(calls));
	count = completed = last_arrival = answered = conn_errors = 0;
	tcp_pair(pair, buffer_size);
	base = event_base_new();
	conn = nas_conn_open(base, &endpoints,
			     (struct nas_conn_owner){ on_conn_error, NULL, &last_rx_at }, NULL);
	if (peer.context != NULL) {
		nas_conn_enable_tls(conn, &peer);
		server = tls_server_accept(server_context, pair[1], run_loop_once);
	}
	while (!nas_conn_connected(conn))
		run_loop_once();
}

static void
stop(void)
{
	if (conn != NULL)
		nas_conn_close(conn);
	for (unsigned i = 0; i < count; i++)
		assert_int_equal(calls[i].completions, 1);
	record_reader_clear(&reader);
	event_base_free(base);
	SSL_free(server);
	server = NULL;
	close(pair[1]);
}

static void
send_call(unsigned proc)
{
	static char data[20001], name[WIRE_MAX_STRING + 1];
	struct test_call *call = &calls[count++];
	union proc_args *args = &call->call.args;

	call->call = (struct call){ .proc = &procs[proc], .caller.uid = count };
	args->handle = (nfs_fh3){ { 4, "file" } };
	if (proc == NFS3_LOOKUP) {
		args->name.name = memset(name, 'n', WIRE_MAX_STRING);
	} else if (proc == NFS3_WRITE) {
		args->write.count = args->write.data.data_len =
			count % 20 == 11 ? sizeof(data) : 3000;
		args->write.data.data_val = data;
	}
	call->task = (struct rpc_task){ .call = &call->call, .xid = count, .done = on_done };
	if (proc == NFS3_WRITE)
		call->task.abandon = on_abandon;
	nas_conn_send(conn, &call->task);
}

/* Sends runs of small calls that exceed a batch, separated by calls that cannot be batched. */
static void
send_a_mixture(void)
{
	while (count < CALLS)
		send_call(count % 190 == 100   ? NFS3_WRITE
			  : count % 190 == 110 ? NFS3_LOOKUP
			  : count % 2 == 0     ? NFS3_GETATTR
					       : NFS3_READ);
}

static void
handle_call(struct buffer *record)
{
	struct rpc_header header;
	struct credential caller;

	assert_true(rpc_call_parse(record, &header, &caller));
	assert_in_range(header.xid, last_arrival + 1, count);
	assert_int_equal(caller.uid, header.xid);
	assert_int_equal(header.procedure, calls[header.xid - 1].call.proc->number);
	calls[header.xid - 1].arrivals++;
	last_arrival = header.xid;
	buffer_release(record);
}

/* Reads the calls that have reached the server. Returns false at the end of the stream. */
static bool
receive_calls(void)
{
	char bytes[65536];
	ssize_t size = server != NULL ? tls_server_read(server, bytes, sizeof(bytes))
				      : read(pair[1], bytes, sizeof(bytes));
	struct iovec input = { bytes, size > 0 ? (size_t)size : 0 };

	while (record_feed(&reader, &input, sizeof(bytes)) == RECORD_COMPLETE)
		handle_call(record_take(&reader));
	return size != 0;
}

static void
answer_calls(void)
{
	for (; answered < last_arrival; answered++) {
		uint32_t reply[7] = { htonl(0x80000018), htonl(answered + 1),
				      htonl(REPLY), [6] = htonl(PROC_UNAVAIL) };

		if (calls[answered].arrivals > 0)
			assert_int_equal(server != NULL ? SSL_write(server, reply, sizeof(reply))
							: write(pair[1], reply, sizeof(reply)),
					 sizeof(reply));
		run_loop_once();
	}
}

static void
serve_all(void)
{
	while (completed < count) {
		run_loop_once();
		receive_calls();
		answer_calls();
	}
	assert_int_equal(conn_errors, 0);
	assert_int_equal(nas_conn_task_count(conn), 0);
}

/* QEMU's user-mode emulator passes on only the first four bytes of TCP_INFO. */
static void
skip_without_tcp_info(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct tcp_info info;
	socklen_t size = sizeof(info);

	assert_int_equal(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size), 0);
	close(fd);
	if (size <= sizeof(int))
		skip();
}

/* Excludes retransmissions, because TCP resends the last segment after a few ms without an ACK. */
static uint32_t
segments_sent(void)
{
	struct tcp_stats stats = nas_conn_tcp_stats(conn);

	return stats.segments - stats.losses;
}

static void
a_lone_call_goes_at_once_and_the_next_share_a_packet(void **state)
{
	uint32_t before;

	(void)state;
	skip_without_tcp_info();
	start(LARGE_SOCKET);
	before = segments_sent();
	send_call(NFS3_GETATTR);
	assert_int_equal(segments_sent(), before + 1);
	while (count < 20)
		send_call(NFS3_GETATTR);
	run_loop_once();
	assert_int_equal(segments_sent(), before + 2);
	serve_all();
	stop();
}

static void
calls_pass_a_full_socket_once_and_in_order(void **state)
{
	(void)state;
	start(SMALL_SOCKET);
	send_a_mixture();
	serve_all();
	for (unsigned i = 0; i < count; i++)
		assert_true(calls[i].arrivals == 1 && calls[i].has_reply);
	stop();
}

static void
batches_stop_at_the_limit_and_resume(void **state)
{
	(void)state;
	start(LARGE_SOCKET);
	send_a_mixture();
	while (last_arrival < 1024) {
		run_loop_once();
		receive_calls();
	}
	run_loop_once();
	receive_calls();
	assert_int_equal(last_arrival, 1024);
	serve_all();
	stop();
}

/*
 * At the time of cancelling, some calls are written, some are queued in libnfs, and most are
 * neither.
 */
static void
cancelled_calls_end_without_a_reply(void **state)
{
	unsigned unsent = 0;

	(void)state;
	for (unsigned phase = 0; phase < 3; phase++) {
		start(SMALL_SOCKET);
		send_a_mixture();
		run_loop_once();
		for (unsigned i = phase; i < count; i += 3)
			if (calls[i].call.proc->id != NFS3_WRITE)
				calls[i].task.call = NULL;
		serve_all();
		for (const struct test_call *call = calls; call < calls + count; call++) {
			assert_int_equal(call->has_reply, call->task.call != NULL);
			assert_int_equal(call->outcome,
					 call->arrivals > 0 ? OUTCOME_REPLIED : OUTCOME_NOT_SENT);
			unsent += call->arrivals == 0;
		}
		stop();
	}
	assert_in_range(unsent, CALLS / 2, CALLS - 1);
}

static void
a_write_has_an_unknown_outcome_exactly_if_it_was_sent(void **state)
{
	unsigned unknown = 0;

	(void)state;
	start(4 * SMALL_SOCKET);
	while (count < CALLS)
		send_call(count % 10 == 9 ? NFS3_WRITE : NFS3_GETATTR);
	run_loop_once();
	nas_conn_close(conn);
	conn = NULL;
	while (receive_calls())
		;
	for (unsigned i = 9; i < count; i += 10) {
		assert_int_equal(calls[i].outcome,
				 calls[i].arrivals > 0 ? OUTCOME_UNKNOWN : OUTCOME_NOT_SENT);
		unknown += calls[i].arrivals;
	}
	assert_in_range(unknown, 1, CALLS / 10 - 1);
	stop();
}

/* The socket has room again at the close, but close_notify must not send the rest of a WRITE. */
static void
closing_completes_no_write(void **state)
{
	(void)state;
	start(SMALL_SOCKET);
	while (count < 100)
		send_call(NFS3_WRITE);
	for (unsigned i = 0; i < 100; i++)
		receive_calls();
	nas_conn_close(conn);
	conn = NULL;
	while (receive_calls())
		;
	for (unsigned i = 0; i < count; i++)
		assert_int_equal(calls[i].outcome,
				 calls[i].arrivals > 0 ? OUTCOME_UNKNOWN : OUTCOME_NOT_SENT);
	assert_in_range(last_arrival, 1, count - 1);
	stop();
}

static void
a_retired_conn_sends_no_more_and_awaits_the_replies_to_its_writes(void **state)
{
	unsigned awaited;

	(void)state;
	start(4 * SMALL_SOCKET);
	while (count < 100)
		send_call(count % 2 == 0 ? NFS3_WRITE : NFS3_GETATTR);
	run_loop_once();
	nas_conn_retire(conn);
	conn = NULL;
	awaited = count - completed;
	assert_in_range(awaited, 1, count / 2 - 1);
	while (completed < count) {
		run_loop_once();
		receive_calls();
		answer_calls();
	}
	while (receive_calls())
		;
	for (unsigned i = 0; i < count; i += 2) {
		assert_int_equal(calls[i].outcome,
				 calls[i].arrivals > 0 ? OUTCOME_REPLIED : OUTCOME_NOT_SENT);
		awaited -= calls[i].arrivals;
	}
	assert_int_equal(awaited, 0);
	stop();
}

/* The first WRITEs fit in the peer's window, and the rest stay in our socket. */
static void
tcp_says_which_writes_may_have_arrived(void **state)
{
	unsigned acknowledged = 0, unacknowledged = 0;

	(void)state;
	skip_without_tcp_info();
	start(4 * SMALL_SOCKET);
	while (count < 100)
		send_call(NFS3_WRITE);
	usleep(100000);
	nas_conn_close(conn);
	conn = NULL;
	for (const struct test_call *call = calls; call->outcome == OUTCOME_UNKNOWN; call++) {
		assert_false(call->task.tcp_acked && unacknowledged > 0);
		*(call->task.tcp_acked ? &acknowledged : &unacknowledged) += 1;
	}
	assert_true(acknowledged > 0 && unacknowledged > 0);
	stop();
}

/* Otherwise a connection that the NAS has stopped reading would never time out. */
static void
a_write_that_cannot_leave_counts_as_waiting(void **state)
{
	(void)state;
	start(SMALL_SOCKET);
	while (count < 10)
		send_call(NFS3_GETATTR);
	serve_all();
	assert_int_equal(nas_conn_waiting_since(conn), 0);
	send_call(NFS3_WRITE); /* the eleventh call is larger than the socket buffer */
	run_loop_once();
	assert_int_not_equal(nas_conn_waiting_since(conn), 0);
	nas_conn_close(conn);
	conn = NULL;
	assert_int_equal(calls[count - 1].outcome, OUTCOME_NOT_SENT);
	stop();
}

static void
a_reset_during_a_batch_completes_every_call(void **state)
{
	(void)state;
	start(SMALL_SOCKET);
	send_a_mixture();
	run_loop_once();
	close(pair[1]);
	pair[1] = -1;
	while (conn != NULL)
		run_loop_once();
	assert_int_equal(conn_errors, 1);
	stop();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lone_call_goes_at_once_and_the_next_share_a_packet),
		cmocka_unit_test(calls_pass_a_full_socket_once_and_in_order),
		cmocka_unit_test(batches_stop_at_the_limit_and_resume),
		cmocka_unit_test(cancelled_calls_end_without_a_reply),
		cmocka_unit_test(a_write_has_an_unknown_outcome_exactly_if_it_was_sent),
		cmocka_unit_test(closing_completes_no_write),
		cmocka_unit_test(a_retired_conn_sends_no_more_and_awaits_the_replies_to_its_writes),
		cmocka_unit_test(tcp_says_which_writes_may_have_arrived),
		cmocka_unit_test(a_write_that_cannot_leave_counts_as_waiting),
		cmocka_unit_test(a_reset_during_a_batch_completes_every_call),
	};
	int failures;

	signal(SIGPIPE, SIG_IGN);
	alarm(TIMEOUT_S);
	failures = cmocka_run_group_tests_name("plain", tests, NULL, NULL);
	server_context = tls_server_context(&peer);
	failures += cmocka_run_group_tests_name("tls", tests, NULL, NULL);
	SSL_CTX_free(server_context);
	SSL_CTX_free(peer.context);
	return failures;
}
