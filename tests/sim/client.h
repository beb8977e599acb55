/*
 * The RPC side of a client on a hard mount. It sends a call again after JUKEBOX and after a restart
 * of the daemon, and checks that each time is answered once.
 */
#ifndef TESTS_SIM_CLIENT_H
#define TESTS_SIM_CLIENT_H

#include "proxy/base/request.h"
#include "tests/sim/world.h"

struct errand {
	/* Set by the owner. */
	struct call call;
	void (*done)(struct errand *errand, struct reply *reply);

	enum {
		ERRAND_IDLE,
		ERRAND_DUE,
		ERRAND_SENT,
		ERRAND_ANSWERED, /* but a crash can still lose the reply */
	} phase;
	int64_t begun_at, due_at;
	unsigned run;
	uint64_t fingerprint;
	struct request request;
	TAILQ_ENTRY(errand) entry;
};

void client_call(struct errand *errand);
void client_step(void);

/* The call that has waited longest, or NULL. */
const struct errand *client_oldest(void);

/* The daemon must have stopped. */
void client_end(void);

#endif
