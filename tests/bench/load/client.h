/*
 * An RPC client with one or more connections to one port. It queues calls and matches their
 * replies. It sends a call again after JUKEBOX and, with --reconnect, after a lost connection. Only
 * one thread may use it. An error that a call does not tolerate ends the program with a message.
 */
#ifndef LOAD_CLIENT_H
#define LOAD_CLIENT_H

#include <sys/queue.h>

#include "message.h"
#include "options.h"

struct call {
	struct request request;
	uint32_t tolerated;  /* a status that reaches `done` as well as STATUS_OK */
	unsigned conn_index; /* picks the connection, modulo their number */
	void (*done)(void *owner, const struct reply *reply);
	void *owner;
	const struct options *user; /* whose uid and gid it has; NULL for the client's */

	/* Only client.c uses these. */
	uint32_t xid;
	bool has_xid; /* from its first send to its reply */
	int64_t retry_at;
	TAILQ_ENTRY(call) entry;
};

struct client;

/* Returns the monotonic clock, in nanoseconds. */
int64_t clock_now(void);

struct client *client_open(const struct options *options, unsigned port, unsigned connections);
void client_close(struct client *client);

/* The call must stay in place until `done`, which may submit it again. */
void client_submit(struct client *client, struct call *call);

/* Sends what is queued, waits until `wake` at the latest, and handles the replies that came. */
void client_poll(struct client *client, int64_t wake);

/* Makes one call and waits for it. The reply's `data` is not valid. */
struct reply client_call(struct client *client, struct request request, uint32_t tolerated);

bool client_is_idle(const struct client *client);

/*
 * Returns whether the server has closed a connection under --until-closed. Calls in flight then
 * never finish.
 */
bool client_is_closed(const struct client *client);

/* Returns how many replies were JUKEBOX so far. */
uint64_t client_jukeboxes(const struct client *client);

/* Returns how many broken connections were replaced so far. */
uint64_t client_reconnects(const struct client *client);

#endif
