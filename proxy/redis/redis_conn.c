#include "proxy/redis/redis_conn.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"
#include "proxy/redis/redis_frame.h"
#include "proxy/redis/redis_reply.h"

/* What a connection needs in order to speak RESP. */
struct redis_session {
	struct kv_conn *conn;
	struct kv_request auth_request;
	struct redis_frame frame;
	redisReader *reader;
};

void
redis_request_format(struct kv_request *request, const struct redis_command *command)
{
	const struct iovec *args = command->args;
	size_t count = command->arg_count;
	const char *starts[REDIS_MAX_ARGS];
	size_t lengths[REDIS_MAX_ARGS];
	long long size;

	assert(count > 0 && count <= REDIS_MAX_ARGS);
	for (size_t i = 0; i < count; i++) {
		starts[i] = args[i].iov_len > 0 ? args[i].iov_base : "";
		lengths[i] = args[i].iov_len;
	}
	size = redisFormatCommandArgv(&request->bytes, (int)count, starts, lengths);
	must(size > 0 ? request->bytes : NULL);
	request->size = (size_t)size;
}

void
redis_request_clear(struct kv_request *request)
{
	redisFreeCommand(request->bytes);
	request->bytes = NULL;
}

/*
 * Fails the connection if `reply` is an error about the connection itself, which Redis may send
 * before any command. Returns whether the connection has failed.
 */
static bool
handle_conn_error(struct kv_conn *conn, const redisReply *reply)
{
	if (redis_reply_is_error(reply, "NOAUTH"))
		kv_conn_fail(conn, KV_REFUSED,
			     "it wants a password (NOAUTH); set password_file in [cluster]");
	else if (redis_reply_is_error(reply, "WRONGPASS"))
		kv_conn_fail(conn, KV_REFUSED,
			     "it refuses the password (WRONGPASS); check user and password_file in "
			     "[cluster]");
	else if (redis_reply_is_error(reply, "DENIED"))
		kv_conn_fail(conn, KV_REFUSED, "it is in protected mode; give it a password");
	else if (redis_reply_is_error(reply, "ERR") &&
		 strstr(reply->str, "max number of clients") != NULL)
		kv_conn_fail(conn, KV_UNFIT, "it has too many clients; raise its maxclients");
	return kv_conn_has_failed(conn);
}

static void
deliver_reply(struct redis_session *session, char *bytes, size_t size)
{
	redisReply value = { .type = REDIS_REPLY_STRING };
	void *parsed = NULL;

	if (bytes[0] == '$' && bytes[1] != '-') {
		/* Pass a bulk string in place, because hiredis would copy it twice. */
		value.str = (char *)memchr(bytes, '\n', size) + 1;
		value.len = (size_t)(bytes + size - 2 - value.str);
		value.str[value.len] = '\0';
	} else if (redisReaderFeed(session->reader, bytes, size) != REDIS_OK ||
		   redisReaderGetReply(session->reader, &parsed) != REDIS_OK || parsed == NULL) {
		kv_conn_fail(session->conn, KV_DOWN, "it sent a malformed reply");
		return;
	}
	if (!handle_conn_error(session->conn, parsed != NULL ? parsed : &value))
		kv_conn_deliver(session->conn, parsed != NULL ? parsed : &value, true);
	if (parsed != NULL)
		freeReplyObject(parsed);
}

static bool
parse_reply(struct kv_conn *conn, void *state, char *bytes, size_t *size)
{
	struct redis_session *session = state;
	enum redis_frame_result result = redis_frame_scan(&session->frame, bytes, *size);

	if (result == REDIS_FRAME_INVALID)
		kv_conn_fail(conn, KV_DOWN,
			     "protocol error: its reply is not RESP2, or is too large");
	if (result != REDIS_FRAME_COMPLETE) {
		*size = session->frame.min_size;
		return false;
	}
	*size = session->frame.size;
	session->frame = (struct redis_frame){ 0 };
	deliver_reply(session, bytes, *size);
	return true;
}

static void
free_session(void *state)
{
	struct redis_session *session = state;

	redisReaderFree(session->reader);
	free(session);
}

/* The error from Redis is not included in the message, because it may quote the password. */
static void
on_auth_reply(struct kv_request *request, const void *argument)
{
	struct redis_session *session = CONTAINER_OF(request, struct redis_session, auth_request);
	const redisReply *reply = argument;

	explicit_bzero(request->bytes, request->size);
	redis_request_clear(request);
	if (reply != NULL && reply->type == REDIS_REPLY_ERROR)
		kv_conn_fail(session->conn, KV_REFUSED,
			     "it refuses the password (AUTH failed), and may have none set; check "
			     "password_file in [cluster]");
}

struct kv_conn *
redis_conn_new(struct event_base *base, const struct redis_conn_options *options,
	       const union address *address, const char *host, kv_conn_failed_fn *on_failed,
	       void *context)
{
	static const struct kv_protocol resp = { parse_reply, free_session,
						 "check \"tls\" in [cluster]" };
	struct redis_session *session = NEW(struct redis_session);

	session->reader = must(redisReaderCreate());
	session->conn = kv_conn_new(&(struct kv_conn_params){
		.base = base,
		.address = address,
		.timeout = &options->timeout,
		.tls = options->tls,
		.tls_name = options->tls_name[0] != '\0' ? options->tls_name : host,
		.protocol = &resp,
		.protocol_state = session,
		.on_failed = on_failed,
		.context = context });
	if (options->password[0] != '\0') {
		struct redis_command auth =
			options->user[0] != '\0'
				? REDIS_COMMAND(NULL, "AUTH", options->user, options->password)
				: REDIS_COMMAND(NULL, "AUTH", options->password);

		redis_request_format(&session->auth_request, &auth);
		session->auth_request.on_reply = on_auth_reply;
		kv_conn_send(session->conn, &session->auth_request);
	}
	return session->conn;
}
