#include "tests/sim/sim_client.h"

#include "proxy/lib/random.h"
#include "tests/sim/sim_host.h"

#define JUKEBOX_WAIT (5 * SECOND)

static TAILQ_HEAD(, sim_call) pending_calls = TAILQ_HEAD_INITIALIZER(pending_calls);

static void
schedule_call(struct sim_call *sim_call, int64_t delay)
{
	sim_call->phase = SIM_CALL_DUE;
	sim_call->due_at = clock_now() + delay;
	sim_call->fingerprint = proc_mutates(sim_call->call.proc) ? random_u64() | 1 : 0;
}

void
sim_client_submit(struct sim_call *sim_call)
{
	assert(sim_call->phase == SIM_CALL_IDLE);
	sim_call->begun_at = clock_now();
	schedule_call(sim_call, 0);
	TAILQ_INSERT_TAIL(&pending_calls, sim_call, entry);
}

static void
on_complete(struct request *request, void *context)
{
	struct sim_call *sim_call = context;

	if (sim_call->phase != SIM_CALL_SENT)
		sim_fail("%s completes twice", request->call.proc->name);
	if (request->outcome != OUTCOME_REPLIED && request->outcome != OUTCOME_STOPPED)
		sim_fail("%s completes without an answer", request->call.proc->name);
	sim_call->phase = SIM_CALL_ANSWERED;
}

static void
send_call(struct sim_call *sim_call)
{
	request_clear(&sim_call->request);
	sim_call->request = (struct request){ .call = sim_call->call,
					      .mutation.fingerprint = sim_call->fingerprint };
	buffer_hold(sim_call->call.record);
	sim_call->phase = SIM_CALL_SENT;
	sim_call->run = sim_host_run();
	request_submit(&sim_call->request, sim_host_worker(random_below(WORKERS)), on_complete,
		       sim_call);
}

static void
handle_reply(struct sim_call *sim_call)
{
	struct reply *reply = &sim_call->request.reply;

	if (sim_call->run != sim_host_run()) {
		send_call(sim_call);
	} else if (reply_status(reply) == NFS3ERR_JUKEBOX) {
		schedule_call(sim_call, JUKEBOX_WAIT); /* with a new XID, as Linux does */
	} else {
		TAILQ_REMOVE(&pending_calls, sim_call, entry);
		sim_call->phase = SIM_CALL_IDLE;
		sim_call->done(sim_call, reply);
		request_clear(&sim_call->request);
	}
}

void
sim_client_step(void)
{
	struct sim_call *sim_call, *next;

	for (sim_call = TAILQ_FIRST(&pending_calls); sim_call != NULL; sim_call = next) {
		next = TAILQ_NEXT(sim_call, entry);
		if (sim_call->phase == SIM_CALL_DUE && clock_now() >= sim_call->due_at)
			send_call(sim_call);
		else if (sim_call->phase == SIM_CALL_ANSWERED)
			handle_reply(sim_call);
		else if (sim_call->phase == SIM_CALL_SENT && sim_call->run != sim_host_run())
			sim_fail("%s outlives the daemon", sim_call->call.proc->name);
	}
}

const struct sim_call *
sim_client_oldest(void)
{
	return TAILQ_FIRST(&pending_calls);
}

void
sim_client_end(void)
{
	struct sim_call *sim_call;

	TAILQ_FOREACH(sim_call, &pending_calls, entry)
		request_clear(&sim_call->request);
	TAILQ_INIT(&pending_calls);
}
