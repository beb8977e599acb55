/* One TCP connection from a client. Only its worker's thread. */
#ifndef PROXY_FRONT_CLIENT_H
#define PROXY_FRONT_CLIENT_H

#include "proxy/front/front.h"
#include "proxy/front/outbox.h"

struct client;

/* Takes over the socket. Only a trusted client's credentials are believed. */
void client_open(struct front *front, int fd, bool trusted);

/* A client that has closed lasts until its last hold is released, and drops its answers. */
void client_hold(struct client *client);
void client_release(struct client *client);
bool client_closed(const struct client *client);

/* No two clients of one run have the same. */
uint64_t client_serial(const struct client *client);

void client_answer(struct client *client, const struct answer *answer);

/* Closes clients that are stuck. Returns whether any has replies to write. */
bool clients_tick(struct front *front, int64_t now);

/* Gives each paused client a turn. */
void clients_resume(struct front *front);

/* Closes the trusted client that has gone longest without a reply; if it can, one that is owed
 * none. */
void clients_close_idlest(struct front *front);

void clients_close(struct front *front);

#endif
