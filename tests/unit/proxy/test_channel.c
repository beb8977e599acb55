#include "tests/unit/proxy/tls_server.h"

#include <signal.h>
#include <stddef.h>

#include "nfs/record.h"
#include "nfs/rpc.h"
#include "proxy/link/channel.h"

#define CALLS 1500 /* more than may await replies */
#define TINY 4096
#define ROOMY (1 << 20)
#define PATIENCE_S 60

/* Its XID is its index plus one, and so is its caller's uid. */
struct errand {
	struct exchange exchange;
	struct call call;
	unsigned arrivals, ends;
	enum request_outcome outcome;
	bool has_reply;
};

static struct errand errands[CALLS];
static unsigned count, ended, last_arrival, answered, breaks;
static struct event_base *base;
static struct channel *channel;
static struct record_reader reader;
static int pair[2];

/* All cases run again under TLS. */
static struct tls_peer peer;
static SSL_CTX *server_context;
static SSL *server;

/* The linker sends the channel's call here, so that no reserved port is needed. */
int dial_the_pair(const struct endpoints *endpoints, struct reason *failure) __asm__("__wrap_dial");

int
dial_the_pair(const struct endpoints *endpoints, struct reason *failure)
{
	(void)endpoints, (void)failure;
	return pair[0];
}

static void
on_broken(void *context, struct channel *broken, const char *reason)
{
	(void)context, (void)broken, (void)reason;
	channel = NULL;
	breaks++;
}

static void
on_done(struct exchange *exchange, enum request_outcome request_outcome, struct reply *reply)
{
	struct errand *errand = &errands[exchange->xid - 1];

	errand->ends++;
	errand->outcome = request_outcome;
	errand->has_reply = reply != NULL;
	ended++;
	if (reply != NULL)
		reply_clear(reply);
}

static void
on_abandon(struct exchange *exchange)
{
	exchange->call = NULL;
}

static void
turn(void)
{
	event_base_loop(base, EVLOOP_NONBLOCK);
}

static void
start(int room)
{
	static _Atomic int64_t heard_at;
	struct endpoints endpoints = { .server.any.sa_family = AF_INET };

	memset(errands, 0, sizeof(errands));
	count = ended = last_arrival = answered = breaks = 0;
	tcp_pair(pair, room);
	base = event_base_new();
	channel = channel_open(base, &endpoints,
			       (struct channel_owner){ on_broken, NULL, &heard_at }, NULL);
	if (peer.context != NULL) {
		channel_secure(channel, &peer);
		server = tls_server_accept(server_context, pair[1], turn);
	}
	while (!channel_connected(channel))
		turn();
}

static void
stop(void)
{
	if (channel != NULL)
		channel_close(channel);
	for (unsigned i = 0; i < count; i++)
		assert_int_equal(errands[i].ends, 1);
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
	struct errand *errand = &errands[count++];
	union proc_args *args = &errand->call.args;

	errand->call = (struct call){ .proc = &procs[proc], .caller.uid = count };
	args->handle = (nfs_fh3){ { 4, "file" } };
	if (proc == NFS3_LOOKUP) {
		args->name.name = memset(name, 'n', WIRE_MAX_STRING);
	} else if (proc == NFS3_WRITE) {
		args->write.count = args->write.data.data_len =
			count % 20 == 11 ? sizeof(data) : 3000;
		args->write.data.data_val = data;
	}
	errand->exchange =
		(struct exchange){ .call = &errand->call, .xid = count, .done = on_done };
	if (proc == NFS3_WRITE)
		errand->exchange.abandon = on_abandon;
	channel_send(channel, &errand->exchange);
}

/* Runs of small calls that are longer than a batch, between calls that must go alone. */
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
take_call(struct buffer *record)
{
	struct rpc_header header;
	struct credential caller;

	assert_true(rpc_call_parse(record, &header, &caller));
	assert_in_range(header.xid, last_arrival + 1, count);
	assert_int_equal(caller.uid, header.xid);
	assert_int_equal(header.procedure, errands[header.xid - 1].call.proc->number);
	errands[header.xid - 1].arrivals++;
	last_arrival = header.xid;
	buffer_release(record);
}

/* Returns false at the end of the stream. */
static bool
take_calls(void)
{
	char bytes[65536];
	ssize_t size = server != NULL ? tls_server_read(server, bytes, sizeof(bytes))
				      : read(pair[1], bytes, sizeof(bytes));
	struct iovec input = { bytes, size > 0 ? (size_t)size : 0 };

	while (record_feed(&reader, &input, sizeof(bytes)) == RECORD_COMPLETE)
		take_call(record_take(&reader));
	return size != 0;
}

static void
answer_calls(void)
{
	for (; answered < last_arrival; answered++) {
		uint32_t reply[7] = { htonl(0x80000018), htonl(answered + 1),
				      htonl(REPLY), [6] = htonl(PROC_UNAVAIL) };

		if (errands[answered].arrivals > 0)
			assert_int_equal(server != NULL ? SSL_write(server, reply, sizeof(reply))
							: write(pair[1], reply, sizeof(reply)),
					 sizeof(reply));
		turn();
	}
}

static void
serve_all(void)
{
	while (ended < count) {
		turn();
		take_calls();
		answer_calls();
	}
	assert_int_equal(breaks, 0);
	assert_int_equal(channel_load(channel), 0);
}

/* Not counting repeats: TCP sends the last one again if it goes unacknowledged for a few ms. */
static uint32_t
segments_sent(void)
{
	struct channel_signs signs = channel_signs(channel);

	return signs.segments - signs.losses;
}

static void
a_lone_call_goes_at_once_and_the_next_share_a_packet(void **state)
{
	uint32_t before;

	(void)state;
	start(ROOMY);
	before = segments_sent();
	send_call(NFS3_GETATTR);
	assert_int_equal(segments_sent(), before + 1);
	while (count < 20)
		send_call(NFS3_GETATTR);
	turn();
	assert_int_equal(segments_sent(), before + 2);
	serve_all();
	stop();
}

static void
calls_pass_a_full_socket_once_and_in_order(void **state)
{
	(void)state;
	start(TINY);
	send_a_mixture();
	serve_all();
	for (unsigned i = 0; i < count; i++)
		assert_true(errands[i].arrivals == 1 && errands[i].has_reply);
	stop();
}

static void
batches_stop_at_the_limit_and_resume(void **state)
{
	(void)state;
	start(ROOMY);
	send_a_mixture();
	while (last_arrival < 1024) {
		turn();
		take_calls();
	}
	turn();
	take_calls();
	assert_int_equal(last_arrival, 1024);
	serve_all();
	stop();
}

/* By then some are written, some are with libnfs, and most have not been begun. */
static void
abandoned_calls_end_without_a_reply(void **state)
{
	unsigned unsent = 0;

	(void)state;
	for (unsigned phase = 0; phase < 3; phase++) {
		start(TINY);
		send_a_mixture();
		turn();
		for (unsigned i = phase; i < count; i += 3)
			if (errands[i].call.proc->id != NFS3_WRITE)
				errands[i].exchange.call = NULL;
		serve_all();
		for (const struct errand *errand = errands; errand < errands + count; errand++) {
			assert_int_equal(errand->has_reply, errand->exchange.call != NULL);
			assert_int_equal(errand->outcome,
					 errand->arrivals > 0 ? OUTCOME_REPLIED : OUTCOME_NOT_SENT);
			unsent += errand->arrivals == 0;
		}
		stop();
	}
	assert_in_range(unsent, CALLS / 2, CALLS - 1);
}

static void
a_write_is_in_doubt_exactly_if_it_has_left(void **state)
{
	unsigned doubts = 0;

	(void)state;
	start(4 * TINY);
	while (count < CALLS)
		send_call(count % 10 == 9 ? NFS3_WRITE : NFS3_GETATTR);
	turn();
	channel_close(channel);
	channel = NULL;
	while (take_calls())
		;
	for (unsigned i = 9; i < count; i += 10) {
		assert_int_equal(errands[i].outcome,
				 errands[i].arrivals > 0 ? OUTCOME_UNKNOWN : OUTCOME_NOT_SENT);
		doubts += errands[i].arrivals;
	}
	assert_in_range(doubts, 1, CALLS / 10 - 1);
	stop();
}

/* The socket has room again by then, and a closure alert must not push out the rest. */
static void
closing_completes_no_write(void **state)
{
	(void)state;
	start(TINY);
	while (count < 100)
		send_call(NFS3_WRITE);
	for (unsigned i = 0; i < 100; i++)
		take_calls();
	channel_close(channel);
	channel = NULL;
	while (take_calls())
		;
	for (unsigned i = 0; i < count; i++)
		assert_int_equal(errands[i].outcome,
				 errands[i].arrivals > 0 ? OUTCOME_UNKNOWN : OUTCOME_NOT_SENT);
	assert_in_range(last_arrival, 1, count - 1);
	stop();
}

static void
a_retired_channel_sends_no_more_and_awaits_the_replies_to_its_writes(void **state)
{
	unsigned awaited;

	(void)state;
	start(4 * TINY);
	while (count < 100)
		send_call(count % 2 == 0 ? NFS3_WRITE : NFS3_GETATTR);
	turn();
	channel_retire(channel);
	channel = NULL;
	awaited = count - ended;
	assert_in_range(awaited, 1, count / 2 - 1);
	while (ended < count) {
		turn();
		take_calls();
		answer_calls();
	}
	while (take_calls())
		;
	for (unsigned i = 0; i < count; i += 2) {
		assert_int_equal(errands[i].outcome,
				 errands[i].arrivals > 0 ? OUTCOME_REPLIED : OUTCOME_NOT_SENT);
		awaited -= errands[i].arrivals;
	}
	assert_int_equal(awaited, 0);
	stop();
}

/* The peer's window takes the first WRITEs, and the rest stay in our socket. */
static void
tcp_says_which_writes_may_have_arrived(void **state)
{
	unsigned acknowledged = 0, unacknowledged = 0;

	(void)state;
	start(4 * TINY);
	while (count < 100)
		send_call(NFS3_WRITE);
	usleep(100000);
	channel_close(channel);
	channel = NULL;
	for (const struct errand *errand = errands; errand->outcome == OUTCOME_UNKNOWN; errand++) {
		assert_false(errand->exchange.acknowledged && unacknowledged > 0);
		*(errand->exchange.acknowledged ? &acknowledged : &unacknowledged) += 1;
	}
	assert_true(acknowledged > 0 && unacknowledged > 0);
	stop();
}

/* Or a NAS that stops reading one connection would keep it waiting for ever. */
static void
a_write_that_cannot_leave_counts_as_waiting(void **state)
{
	(void)state;
	start(TINY);
	while (count < 10)
		send_call(NFS3_GETATTR);
	serve_all();
	assert_int_equal(channel_waiting_since(channel), 0);
	send_call(NFS3_WRITE); /* the eleventh is larger than the socket's room */
	turn();
	assert_int_not_equal(channel_waiting_since(channel), 0);
	channel_close(channel);
	channel = NULL;
	assert_int_equal(errands[count - 1].outcome, OUTCOME_NOT_SENT);
	stop();
}

static void
a_reset_under_a_batch_gives_every_call_back(void **state)
{
	(void)state;
	start(TINY);
	send_a_mixture();
	turn();
	close(pair[1]);
	pair[1] = -1;
	while (channel != NULL)
		turn();
	assert_int_equal(breaks, 1);
	stop();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lone_call_goes_at_once_and_the_next_share_a_packet),
		cmocka_unit_test(calls_pass_a_full_socket_once_and_in_order),
		cmocka_unit_test(batches_stop_at_the_limit_and_resume),
		cmocka_unit_test(abandoned_calls_end_without_a_reply),
		cmocka_unit_test(a_write_is_in_doubt_exactly_if_it_has_left),
		cmocka_unit_test(closing_completes_no_write),
		cmocka_unit_test(
			a_retired_channel_sends_no_more_and_awaits_the_replies_to_its_writes),
		cmocka_unit_test(tcp_says_which_writes_may_have_arrived),
		cmocka_unit_test(a_write_that_cannot_leave_counts_as_waiting),
		cmocka_unit_test(a_reset_under_a_batch_gives_every_call_back),
	};
	int failures;

	signal(SIGPIPE, SIG_IGN);
	alarm(PATIENCE_S);
	failures = cmocka_run_group_tests_name("plain", tests, NULL, NULL);
	server_context = tls_server_context(&peer);
	failures += cmocka_run_group_tests_name("tls", tests, NULL, NULL);
	SSL_CTX_free(server_context);
	SSL_CTX_free(peer.context);
	return failures;
}
