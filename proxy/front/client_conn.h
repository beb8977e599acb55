/* One TCP connection from a client. Only its worker's thread. */
#ifndef PROXY_FRONT_CLIENT_CONN_H
#define PROXY_FRONT_CLIENT_CONN_H

#include "proxy/front/front.h"
#include "proxy/front/sendq.h"

struct client_conn;

/* Takes over the socket. Only a trusted client's credentials are believed. */
void client_conn_open(struct front *front, int fd, bool trusted);

/* A client that has closed lasts until its last hold is released, and drops its answers. */
void client_conn_hold(struct client_conn *conn);
void client_conn_release(struct client_conn *conn);
bool client_conn_is_closed(const struct client_conn *conn);

/* No two clients of one run have the same. */
uint64_t client_conn_serial(const struct client_conn *conn);

void client_conn_send_reply(struct client_conn *conn, const struct encoded_reply *encoded);

/* Closes clients that are stuck. Returns whether any has replies to write. */
bool client_conns_tick(struct front *front, int64_t now);

/* Gives each paused client a turn. */
void client_conns_resume(struct front *front);

/* Closes the trusted client that has gone longest without a reply; if it can, one that is owed
 * none. */
void client_conns_close_most_idle(struct front *front);

void client_conns_close_all(struct front *front);

#endif
