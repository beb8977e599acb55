#include "report.h"

#include <err.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

static double
seconds(const struct job *job)
{
	return (double)job->elapsed / SECOND;
}

static double
per_second(const struct job *job, uint64_t amount)
{
	return (double)amount / seconds(job);
}

static double
latency_ms(const struct job *job, unsigned percent)
{
	return (double)histogram_percentile(&job->latency, percent) / 1e6;
}

static void
print_job(const struct job *job)
{
	printf("%s: %.1f MB/s, %.0f operations/s, %.0f calls/s over %.2f s; "
	       "latency p50 %.2f ms, p99 %.2f ms, max %.2f ms\n",
	       job->work->name, per_second(job, job->bytes) / 1e6, per_second(job, job->started),
	       per_second(job, job->calls), seconds(job), latency_ms(job, 50), latency_ms(job, 99),
	       latency_ms(job, 100));
}

void
report_text(const struct report *report)
{
	const struct job *job = report->main;

	print_job(job);
	if (report->beside != NULL)
		print_job(report->beside);
	if (report->read_back != NULL)
		print_job(report->read_back);
	if (job->work == &work_train)
		printf("%.0f samples/s, accelerator use %.1f%%\n", per_second(job, job->samples),
		       100 * job->accelerator_use);
	if (job->longest_commit > 0)
		printf("longest COMMIT %.2f ms\n", (double)job->longest_commit / 1e6);
	if (report->reconnects > 0)
		printf("%" PRIu64 " broken connections replaced\n", report->reconnects);
	if (job->rewrites > 0)
		printf("%" PRIu64 " writes sent again, as the verifier changed\n", job->rewrites);
	if (report->jukeboxes > 0)
		printf("%" PRIu64 " calls sent again after JUKEBOX\n", report->jukeboxes);
	if (job->mount->options->verify && job->bytes > 0)
		puts("every byte verified");
}

static void
set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void
set_real(json_t *object, const char *key, double value)
{
	json_object_set_new(object, key, json_real(value));
}

static json_t *
job_to_json(const struct job *job)
{
	json_t *object = json_pack("{s:s}", "work", job->work->name);

	set_real(object, "seconds", seconds(job));
	set_count(object, "bytes", job->bytes);
	set_count(object, "operations", job->started);
	set_count(object, "calls", job->calls);
	set_count(object, "rewrites", job->rewrites);
	set_real(object, "mb_per_s", per_second(job, job->bytes) / 1e6);
	/*
	 * The steady rate leaves out the wait for the last replies. Writes have none, as they count
	 * only once they are committed.
	 */
	if (!job->work->writes)
		set_real(object, "steady_mb_per_s",
			 (double)job->steady_bytes / (double)job->steady_elapsed * SECOND / 1e6);
	set_real(object, "operations_per_s", per_second(job, job->started));
	set_real(object, "calls_per_s", per_second(job, job->calls));
	set_real(object, "p50_ms", latency_ms(job, 50));
	set_real(object, "p99_ms", latency_ms(job, 99));
	set_real(object, "max_ms", latency_ms(job, 100));
	if (job->longest_commit > 0)
		set_real(object, "max_commit_ms", (double)job->longest_commit / 1e6);
	if (job->work == &work_train) {
		set_count(object, "samples", job->samples);
		set_real(object, "samples_per_s", per_second(job, job->samples));
		set_real(object, "accelerator_percent", 100 * job->accelerator_use);
	}
	return object;
}

void
report_json(const struct report *report)
{
	json_t *object = job_to_json(report->main);

	set_count(object, "jukeboxes", report->jukeboxes);
	set_count(object, "reconnects", report->reconnects);
	if (report->beside != NULL)
		json_object_set_new(object, "beside", job_to_json(report->beside));
	if (report->read_back != NULL)
		json_object_set_new(object, "read_back", job_to_json(report->read_back));
	if (report->warm_up != NULL)
		json_object_set_new(object, "warm_up", job_to_json(report->warm_up));
	if (json_dumpf(object, stdout, JSON_REAL_PRECISION(6)) < 0)
		errx(EXIT_FAILURE, "cannot write the report");
	putchar('\n');
	json_decref(object);
}
