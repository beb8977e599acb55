/*
 * A connection to a Redis node: a struct kv_conn that logs in and speaks RESP. The reply that a
 * request gets is a redisReply. Only the thread of the connection's event loop may use it.
 */
#ifndef PROXY_REDIS_REDIS_CONN_H
#define PROXY_REDIS_REDIS_CONN_H

#include <hiredis/hiredis.h>

#include "proxy/kv/kv_conn.h"
#include "proxy/redis/redis_command.h"
#include "proxy/tls/cluster_keys.h"

struct redis_conn_options {
	char user[CONFIG_HOST_SIZE], tls_name[CONFIG_HOST_SIZE]; /* may be empty */
	char password[CLUSTER_PASSWORD_SIZE];                    /* empty to skip AUTH */
	SSL_CTX *tls;                                            /* NULL for plain TCP */
	int64_t timeout;
};

/* Encodes `command` into request->bytes, which redis_request_clear() frees. */
void redis_request_format(struct kv_request *request, const struct redis_command *command);
void redis_request_clear(struct kv_request *request);

/*
 * `options` must outlive the connection. `host` is the name that the node's certificate must have,
 * unless options->tls_name is set.
 */
struct kv_conn *redis_conn_new(struct event_base *base, const struct redis_conn_options *options,
			       const union address *address, const char *host,
			       kv_conn_failed_fn *on_failed, void *context);

#endif
