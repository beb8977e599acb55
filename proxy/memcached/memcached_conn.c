#include "proxy/memcached/memcached_conn.h"

#include <string.h>

#define ADVICE "check that it is memcached, without TLS or a password"

bool
memcached_reply_continues(const struct memcached_reply *reply)
{
	return memcached_reply_is(reply, "STAT") ||
	       strncmp(reply->line, "key=", strlen("key=")) == 0;
}

static bool
parse_reply(struct kv_conn *conn, void *state, char *bytes, size_t *size)
{
	struct memcached_reply reply;
	enum memcached_parse_result result = memcached_reply_parse(&reply, bytes, size);

	(void)state;
	if (result == MEMCACHED_INVALID)
		kv_conn_fail(conn, KV_DOWN, "its reply is malformed or too large; " ADVICE);
	if (result != MEMCACHED_COMPLETE)
		return false;
	if (strcmp(reply.line, "ERROR Too many open connections") == 0)
		kv_conn_fail(conn, KV_UNFIT, "it has too many connections; raise its --conn-limit");
	else
		kv_conn_deliver(conn, &reply, !memcached_reply_continues(&reply));
	return true;
}

struct kv_conn *
memcached_conn_new(struct event_base *base, const union address *address, const int64_t *timeout,
		   kv_conn_failed_fn *on_failed, void *context)
{
	static const struct kv_protocol text = { .parse = parse_reply, .advice = ADVICE };

	return kv_conn_new(&(struct kv_conn_params){ .base = base,
						     .address = address,
						     .timeout = timeout,
						     .protocol = &text,
						     .on_failed = on_failed,
						     .context = context });
}
