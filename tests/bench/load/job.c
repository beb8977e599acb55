#include "job.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>

#include "work.h"

static volatile sig_atomic_t ended_early;

void
jobs_end_early(int signal_number)
{
	(void)signal_number;
	ended_early = true;
}

static void
take_reply(void *owner, const struct reply *reply)
{
	struct stream *stream = owner;

	stream->job->calls++;
	stream->step(stream, reply);
}

void
stream_call(struct stream *stream, stream_step *step)
{
	stream->step = step;
	client_submit(stream->job->mount->client, &stream->call);
}

void
stream_finish(struct stream *stream, const struct reply *reply)
{
	struct job *job = stream->job;

	(void)reply;
	histogram_add(&job->latency, (uint64_t)(clock_now() - stream->started));
	stream->started = 0;
	SLIST_INSERT_HEAD(&job->idle, stream, entry);
	job->busy--;
}

static void
set_up(struct job *job)
{
	job->streams = calloc(job->depth, sizeof(*job->streams));
	if (job->streams == NULL)
		err(EXIT_FAILURE, "streams");
	for (unsigned i = job->depth; i-- > 0;) {
		struct stream *stream = &job->streams[i];

		stream->job = job;
		stream->call = (struct call){
			.lane = i, .done = take_reply, .owner = stream, .user = job->mount->options
		};
		SLIST_INSERT_HEAD(&job->idle, stream, entry);
	}
	job->work->prepare(job);
}

static bool
reached_limit(const struct job *job)
{
	return job->limit != 0 && job->started == job->limit;
}

static bool
reached_limits(const struct job *jobs, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (jobs[i].limit != 0 && !reached_limit(&jobs[i]))
			return false;
	return reached_limit(jobs);
}

/* Gives work to the idle streams. Returns when it wants to be called again, replies aside. */
static int64_t
feed(struct job *job, int64_t now, bool stopping)
{
	const struct work *work = job->work;
	struct stream *stream;

	while ((stream = SLIST_FIRST(&job->idle)) != NULL) {
		if (work->repair == NULL || !work->repair(stream)) {
			if (stopping || reached_limit(job))
				break;
			if (job->next_start > now)
				return job->next_start;
			work->start(stream, job->started++);
			job->next_start += job->interval;
		}
		stream->started = now;
		SLIST_REMOVE_HEAD(&job->idle, entry);
		job->busy++;
	}
	if (work->settle != NULL)
		work->settle(job, (stopping || reached_limit(job)) && job->busy == 0);
	return NEVER;
}

/* Or a server that stalls and then hangs up would seem never to have paused. */
static void
count_unfinished(struct job *job)
{
	for (struct stream *stream = job->streams; stream < job->streams + job->depth; stream++)
		if (stream->started != 0)
			stream_finish(stream, NULL);
}

void
jobs_run(struct job *jobs, size_t count, int64_t duration)
{
	struct client *client = jobs->mount->client;
	int64_t start, deadline, now;

	for (size_t i = 0; i < count; i++)
		set_up(&jobs[i]);
	start = clock_now();
	deadline = jobs->limit != 0 ? NEVER : start + duration;
	for (size_t i = 0; i < count; i++)
		jobs[i].next_start = start;

	for (now = start;; now = clock_now()) {
		bool time_is_up = now >= deadline || (ended_early && jobs->limit == 0);
		bool closed = client_is_closed(client);
		bool stopping =
			(time_is_up && jobs->started > 0) || reached_limits(jobs, count) || closed;
		int64_t wake = NEVER;

		for (struct job *job = jobs; job < jobs + count; job++) {
			if (stopping && job->steady_elapsed == 0) {
				job->steady_bytes = job->bytes;
				job->steady_elapsed = now - start;
			}
			if (job->work->tick != NULL)
				wake = earlier(wake, job->work->tick(job, now));
			wake = earlier(wake, feed(job, now, stopping));
		}
		if (closed || (stopping && client_is_idle(client) && wake == NEVER))
			break;
		client_poll(client, wake);
	}

	for (size_t i = 0; i < count; i++) {
		jobs[i].ended = now;
		jobs[i].elapsed = now - start;
		count_unfinished(&jobs[i]);
		free(jobs[i].streams);
	}
	for (size_t i = 0; i < count; i++)
		if (jobs[i].work->conclude != NULL)
			jobs[i].work->conclude(&jobs[i]);
}
