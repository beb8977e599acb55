/*
 * Simulates the RPC layer of a client on a hard mount. It resends a call after JUKEBOX and after a
 * restart of the daemon, and checks that each attempt completes exactly once.
 */
#ifndef TESTS_SIM_SIM_CLIENT_H
#define TESTS_SIM_SIM_CLIENT_H

#include "proxy/core/request.h"
#include "tests/sim/sim.h"

struct sim_call {
	/* The owner sets these two fields. */
	struct call call;
	void (*done)(struct sim_call *sim_call, struct reply *reply);

	enum {
		SIM_CALL_IDLE,
		SIM_CALL_DUE,
		SIM_CALL_SENT,
		SIM_CALL_ANSWERED, /* a crash of the daemon can still lose the reply */
	} phase;
	int64_t begun_at, due_at;
	unsigned run;
	uint64_t fingerprint;
	struct request request;
	TAILQ_ENTRY(sim_call) entry;
};

void sim_client_submit(struct sim_call *sim_call);
void sim_client_step(void);

/* Returns the call that has waited longest, or NULL if none is pending. */
const struct sim_call *sim_client_oldest(void);

/* Discards the pending calls. The daemon must have stopped. */
void sim_client_end(void);

#endif
