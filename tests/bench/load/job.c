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
handle_reply(void *owner, const struct reply *reply)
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
		stream->call = (struct call){ .conn_index = i,
					      .done = handle_reply,
					      .owner = stream,
					      .user = job->mount->options };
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

/* Starts an operation on each idle stream. Returns when to call it again if no reply comes. */
static int64_t
start_operations(struct job *job, int64_t now, bool stopping)
{
	const struct work *work = job->work;
	struct stream *stream;

	while ((stream = SLIST_FIRST(&job->idle)) != NULL) {
		if (work->redo_lost == NULL || !work->redo_lost(stream)) {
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
	if (work->send_commit != NULL)
		work->send_commit(job, (stopping || reached_limit(job)) && job->busy == 0);
	return NEVER;
}

/*
 * Records the latency of operations that never finished. Otherwise a server that stalls and then
 * closes the connection would seem never to have paused.
 */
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
			wake = earlier(wake, start_operations(job, now, stopping));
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
		if (jobs[i].work->finish != NULL)
			jobs[i].work->finish(&jobs[i]);
}
