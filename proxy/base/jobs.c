#include "proxy/base/jobs.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/mailbox.h"
#include "proxy/base/memory.h"
#include "proxy/base/thread.h"

#define PATIENCE SECOND

struct jobs {
	pthread_t thread;
	struct event_base *base;
	struct mailbox *to_do;
	struct mailbox *finished;
	size_t pending; /* jobs whose done() has not run */
};

struct job {
	struct jobs *jobs;
	void (*work)(void *);
	void (*done)(void *);
	void *argument;
};

static void *
run(void *base)
{
	event_base_dispatch(base);
	return NULL;
}

struct jobs *
jobs_new(struct event_base *base, const char *name)
{
	struct jobs *jobs = NEW(struct jobs);

	jobs->base = must(event_base_new());
	jobs->to_do = mailbox_new(jobs->base);
	jobs->finished = mailbox_new(base);
	jobs->thread = thread_start(name, run, jobs->base);
	return jobs;
}

static void
stop(void *base)
{
	event_base_loopbreak(base);
}

bool
jobs_free(struct jobs *jobs)
{
	int64_t deadline = clock_now() + PATIENCE;

	while (jobs->pending > 0)
		if (!mailbox_await(jobs->finished, deadline - clock_now()))
			return false;
	mailbox_post(jobs->to_do, stop, jobs->base);
	pthread_join(jobs->thread, NULL);
	mailbox_free(jobs->finished);
	mailbox_free(jobs->to_do);
	event_base_free(jobs->base);
	free(jobs);
	return true;
}

static void
finish_job(void *argument)
{
	struct job *job = argument;

	job->jobs->pending--;
	job->done(job->argument);
	free(job);
}

static void
do_job(void *argument)
{
	struct job *job = argument;

	job->work(job->argument);
	mailbox_post(job->jobs->finished, finish_job, job);
}

void
jobs_add(struct jobs *jobs, void (*work)(void *), void (*done)(void *), void *argument)
{
	struct job *job = NEW(struct job);

	*job = (struct job){ jobs, work, done, argument };
	jobs->pending++;
	mailbox_post(jobs->to_do, do_job, job);
}
