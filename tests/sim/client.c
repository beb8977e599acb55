#include "tests/sim/client.h"

#include "proxy/base/random.h"
#include "tests/sim/host.h"

#define JUKEBOX_WAIT (5 * SECOND)

static TAILQ_HEAD(, errand) errands = TAILQ_HEAD_INITIALIZER(errands);

static void
schedule(struct errand *errand, int64_t delay)
{
	errand->phase = ERRAND_DUE;
	errand->due_at = clock_now() + delay;
	errand->fingerprint = proc_mutates(errand->call.proc) ? random_u64() | 1 : 0;
}

void
client_call(struct errand *errand)
{
	assert(errand->phase == ERRAND_IDLE);
	errand->begun_at = clock_now();
	schedule(errand, 0);
	TAILQ_INSERT_TAIL(&errands, errand, entry);
}

static void
on_complete(struct request *request, void *context)
{
	struct errand *errand = context;

	if (errand->phase != ERRAND_SENT)
		violation("%s completes twice", request->call.proc->name);
	if (request->outcome != OUTCOME_REPLIED && request->outcome != OUTCOME_STOPPED)
		violation("%s completes without an answer", request->call.proc->name);
	errand->phase = ERRAND_ANSWERED;
}

static void
send_errand(struct errand *errand)
{
	request_clear(&errand->request);
	errand->request =
		(struct request){ .call = errand->call, .fingerprint = errand->fingerprint };
	buffer_hold(errand->call.record);
	errand->phase = ERRAND_SENT;
	errand->run = host_run();
	request_submit(&errand->request, host_worker(random_below(WORKERS)), on_complete, errand);
}

static void
take_answer(struct errand *errand)
{
	struct reply *reply = &errand->request.reply;

	if (errand->run != host_run()) {
		send_errand(errand);
	} else if (reply_status(reply) == NFS3ERR_JUKEBOX) {
		schedule(errand, JUKEBOX_WAIT); /* with a new XID, as Linux does */
	} else {
		TAILQ_REMOVE(&errands, errand, entry);
		errand->phase = ERRAND_IDLE;
		errand->done(errand, reply);
		request_clear(&errand->request);
	}
}

void
client_step(void)
{
	struct errand *errand, *next;

	for (errand = TAILQ_FIRST(&errands); errand != NULL; errand = next) {
		next = TAILQ_NEXT(errand, entry);
		if (errand->phase == ERRAND_DUE && clock_now() >= errand->due_at)
			send_errand(errand);
		else if (errand->phase == ERRAND_ANSWERED)
			take_answer(errand);
		else if (errand->phase == ERRAND_SENT && errand->run != host_run())
			violation("%s outlives the daemon", errand->call.proc->name);
	}
}

const struct errand *
client_oldest(void)
{
	return TAILQ_FIRST(&errands);
}

void
client_end(void)
{
	struct errand *errand;

	TAILQ_FOREACH(errand, &errands, entry)
		request_clear(&errand->request);
	TAILQ_INIT(&errands);
}
