/*
 * Handles one TCP connection from an NFS client: it reads records, dispatches them, and writes the
 * replies. When there is no memory for the next call, the connection is paused and not read, so TCP
 * slows the client down. Only the worker's thread may call these functions.
 */
#ifndef PROXY_FRONT_CLIENT_CONN_H
#define PROXY_FRONT_CLIENT_CONN_H

#include "proxy/front/front.h"
#include "proxy/front/sendq.h"

struct client_conn;

/* Takes ownership of `fd`. The credentials in calls are believed only if `trusted` is set. */
void client_conn_open(struct front *front, int fd, bool trusted);

/* A closed connection discards replies, and is freed when its last reference is released. */
void client_conn_hold(struct client_conn *conn);
void client_conn_release(struct client_conn *conn);
bool client_conn_is_closed(const struct client_conn *conn);

/* Returns a number that is unique among the connections of this run. */
uint64_t client_conn_serial(const struct client_conn *conn);

/* Queues a reply, and takes over its charge. This may close the connection. */
void client_conn_send_reply(struct client_conn *conn, const struct encoded_reply *encoded);

/* Closes stalled connections. Returns true if any connection has replies left to write. */
bool client_conns_tick(struct front *front, int64_t now);

/* Lets each paused connection try to continue, once. */
void client_conns_resume(struct front *front);

/*
 * Closes the trusted connection that has gone longest without a reply, preferring one that has no
 * call in progress.
 */
void client_conns_close_most_idle(struct front *front);

void client_conns_close_all(struct front *front);

#endif
