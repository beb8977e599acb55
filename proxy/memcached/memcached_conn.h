/*
 * A connection to a memcached node: a struct kv_conn that speaks the text protocol. A request gets
 * a struct memcached_reply. After `stats` or a metadump it gets one for each line, up to END. Only
 * the thread of the connection's event loop may use it.
 */
#ifndef PROXY_MEMCACHED_MEMCACHED_CONN_H
#define PROXY_MEMCACHED_MEMCACHED_CONN_H

#include "proxy/kv/kv_conn.h"
#include "proxy/memcached/memcached_reply.h"

/* `timeout` must outlive the connection. */
struct kv_conn *memcached_conn_new(struct event_base *base, const union address *address,
				   const int64_t *timeout, kv_conn_failed_fn *on_failed,
				   void *context);

/* Returns whether more lines follow this one in answer to the same request. */
bool memcached_reply_continues(const struct memcached_reply *reply);

#endif
