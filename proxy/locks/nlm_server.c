#include "proxy/locks/nlm_server.h"

#include <event2/buffer.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/front/dispatch.h"
#include "proxy/lib/acceptor.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/locks/lock_fsm.h"
#include "proxy/locks/lockd.h"

/*
 * Trusted and untrusted peers each have this limit, so that untrusted ones cannot lock the kernel
 * out. The oldest is closed to make room.
 */
#define MAX_PEERS 32

#define MAX_CALL_SIZE 8192

static void
send_rpc_status(struct nlm_peer *peer, uint32_t xid, struct rpc_status status)
{
	_Alignas(uint32_t) char head[RPC_REPLY_HEADER_MAX];

	nlm_peer_send(peer, head, rpc_reply_format(head, xid, status));
}

/* Lock calls need a trusted peer. Callbacks do not, because anybody may send those to lockd too. */
static struct rpc_status
check_header(const struct rpc_header *header, const struct nlm_peer *peer)
{
	if (header->status.result != RPC_RESULT_SUCCESS)
		return header->status;
	if (header->program != NLM_PROGRAM)
		return (struct rpc_status){ .result = RPC_RESULT_PROG_UNAVAIL };
	if (header->version != NLM_V4)
		return (struct rpc_status){ RPC_RESULT_PROG_MISMATCH, NLM_V4, NLM_V4, 0 };
	if (header->procedure > NLM4_GRANT && header->procedure != NLM4_GRANT_MSG)
		return (struct rpc_status){ .result = RPC_RESULT_PROC_UNAVAIL };
	if (!peer->trusted && header->procedure >= NLM4_TEST && header->procedure <= NLM4_UNLOCK)
		return (struct rpc_status){ .result = RPC_RESULT_AUTH_ERROR,
					    .auth_stat = RPC_AUTH_TOOWEAK };
	return (struct rpc_status){ .result = RPC_RESULT_SUCCESS };
}

/* Sets `exclusive` and what else depends on the procedure, and returns the lock argument. */
static const nlm4_lock *
read_arguments(const struct call *call, struct lock_request *request, bool *exclusive)
{
	const union proc_args *args = &call->args;

	switch (call->proc->id) {
	case PROC_NLM_LOCK:
		request->blocking = args->nlm_lock.block != 0;
		request->nsm_state = args->nlm_lock.state;
		*exclusive = args->nlm_lock.exclusive != 0;
		return &args->nlm_lock.lock;
	case PROC_NLM_CANCEL:
		*exclusive = args->nlm_cancel.exclusive != 0;
		return &args->nlm_cancel.lock;
	case PROC_NLM_UNLOCK:
		*exclusive = true;
		return &args->nlm_unlock.lock;
	default:
		*exclusive = args->nlm_test.exclusive != 0;
		return &args->nlm_test.lock;
	}
}

/*
 * Fills in `file` from our handle `fh`, and returns false if that is stale. An UNLOCK or CANCEL is
 * accepted for a known file even if its export has left the conf file.
 */
static bool
resolve_file(const struct lock_table *table, const nlm_fh4 *fh, bool is_release,
	     struct locked_file *file)
{
	const struct active_config *active = table->active;
	nfs_fh3 handle = { { fh->data.data_len, fh->data.data_val } };
	struct handle scratch;

	handle_set(&file->handle, &handle);
	for (size_t i = 0; i < active->config->export_count; i++) {
		const struct export *export = &active->exports[i];

		if (!export->config->retired &&
		    handle_unwrap(export_tag(export), &handle, &scratch)) {
			handle_set(&file->nas_handle, &handle);
			file->export_id = export->id;
			return true;
		}
	}
	if (!is_release)
		log_ratelimited(
			"a lock fails with ESTALE, as its file is in none of our exports; if "
			"another server on this host has it, mount that with nolock");
	return is_release && lock_table_find_file(table, file) != NULL;
}

static void
submit_request(struct lock_table *table, struct nlm_peer *peer, uint32_t xid,
	       const struct call *call)
{
	struct lock_request request = {
		.proc = call->proc->id,
		.caller = call->caller,
		.reply = nlm_reply_new(peer, xid, call->proc, &call->args.nlm_test.cookie),
		.arrived_at = clock_now(),
	};
	bool exclusive;
	const nlm4_lock *lock = read_arguments(call, &request, &exclusive);
	struct kernel_owner kernel_owner = { lock->svid, XXH32(lock->oh, strlen(lock->oh), 0),
					     peer->remote.any.sa_family == AF_INET6 };
	struct locked_file file = { 0 };

	/*
	 * A synchronous GRANTED is for another mount, and we cannot know whether lockd would accept
	 * it. Its waiter retries within 30 s.
	 */
	if (request.proc == PROC_NLM_GRANTED)
		nlm_reply_send(request.reply, NLM4_DENIED, NULL);
	else if (!lock_range_init(&request.range, lock->l_offset, lock->l_len,
				  exclusive ? RANGE_EXCLUSIVE : RANGE_SHARED))
		nlm_reply_send(request.reply, NLM4_FBIG, NULL);
	else if (!resolve_file(table, &lock->fh, lock_request_is_release(&request), &file))
		nlm_reply_send(request.reply, NLM4_STALE_FH, NULL);
	else
		lock_fsm_submit(table, lock_table_get_file(table, &file), &kernel_owner, &request);
}

bool
nlm_server_dispatch(struct lock_table *table, struct nlm_peer *peer, struct buffer *record)
{
	struct rpc_header header;
	struct rpc_status status;
	struct call call;

	if (!rpc_call_parse(record, &header, &call.caller))
		return false;
	status = check_header(&header, peer);
	if (status.result == RPC_RESULT_SUCCESS && header.procedure == NLM4_GRANT_MSG)
		lockd_relay(table->lockd, record, peer->remote, peer->local);
	if (status.result != RPC_RESULT_SUCCESS || header.procedure == NLM4_NULL ||
	    header.procedure == NLM4_GRANT_MSG) {
		send_rpc_status(peer, header.xid, status);
		return true;
	}
	if (call_decode(&call, &procs[PROC_NLM_NULL + header.procedure], record, header.size))
		submit_request(table, peer, header.xid, &call);
	else
		send_rpc_status(peer, header.xid,
				(struct rpc_status){ .result = RPC_RESULT_GARBAGE_ARGS });
	call_clear(&call);
	return true;
}

static void
close_peer(struct nlm_peer *peer)
{
	TAILQ_REMOVE(&peer->server->peers, peer, entry);
	bufferevent_free(peer->stream);
	peer->stream = NULL;
	record_reader_clear(&peer->reader);
	nlm_peer_release(peer);
}

static bool
process_input(struct nlm_peer *peer, struct iovec bytes)
{
	enum record_status status;

	while ((status = record_feed(&peer->reader, &bytes, MAX_CALL_SIZE)) == RECORD_COMPLETE) {
		struct buffer *record = record_take(&peer->reader);
		bool served = nlm_server_dispatch(peer->server->table, peer, record);

		buffer_release(record);
		if (!served)
			return false;
	}
	return status == RECORD_PARTIAL;
}

static void
on_readable(struct bufferevent *stream, void *peer)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	struct iovec bytes = { evbuffer_pullup(input, -1), evbuffer_get_length(input) };

	if (process_input(peer, bytes))
		evbuffer_drain(input, bytes.iov_len);
	else
		close_peer(peer);
}

static void
on_written(struct bufferevent *stream, void *peer)
{
	(void)peer;
	bufferevent_enable(stream, EV_READ);
}

static void
on_closed(struct bufferevent *stream, short what, void *peer)
{
	(void)stream, (void)what;
	close_peer(peer);
}

static void
evict_oldest_if_full(struct nlm_server *server, bool trusted)
{
	struct nlm_peer *peer, *oldest = NULL;
	unsigned count = 0;

	TAILQ_FOREACH(peer, &server->peers, entry)
		if (peer->trusted == trusted && count++ == 0)
			oldest = peer;
	if (count >= MAX_PEERS)
		close_peer(oldest);
}

static void
on_accepted(void *context, int fd, const struct sockaddr *from)
{
	struct nlm_server *server = context;
	struct nlm_peer *peer = NEW(struct nlm_peer);
	socklen_t size = sizeof(peer->local);

	memcpy(&peer->remote, from,
	       from->sa_family == AF_INET6 ? sizeof(peer->remote.v6) : sizeof(peer->remote.v4));
	getsockname(fd, &peer->local.any, &size);
	peer->server = server;
	peer->trusted = dispatch_is_trusted(server->table->active->config, &peer->remote);
	peer->refcount = 1;
	peer->stream = must(bufferevent_socket_new(server->table->base, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(peer->stream, on_readable, on_written, on_closed, peer);
	bufferevent_enable(peer->stream, EV_READ);
	evict_oldest_if_full(server, peer->trusted);
	TAILQ_INSERT_TAIL(&server->peers, peer, entry);
}

void
nlm_server_start(struct nlm_server *server, const struct listen_sockets *ports)
{
	TAILQ_INIT(&server->peers);
	server->listening = true;
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (ports->tcp[i] >= 0)
			server->acceptors[i] = acceptor_new(server->table->base, ports->tcp[i],
							    on_accepted, server);
}

void
nlm_server_stop(struct nlm_server *server)
{
	for (struct nlm_peer *peer = TAILQ_FIRST(&server->peers), *next; peer != NULL;
	     peer = next) {
		next = TAILQ_NEXT(peer, entry);
		close_peer(peer);
	}
	for (int i = 0; i < LISTEN_FAMILIES; i++)
		if (server->acceptors[i] != NULL)
			acceptor_free(server->acceptors[i]);
}
