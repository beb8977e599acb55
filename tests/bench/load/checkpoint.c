#include "checkpoint.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

struct rank {
	struct options options;
	struct mount mount;
	char temp_name[REQUEST_NAME_MAX + 1], final_name[REQUEST_NAME_MAX + 1];
};

static void
run_ranks(struct rank *ranks, struct job *total)
{
	const struct options *options = total->mount->options;
	struct job *jobs = calloc(options->ranks, sizeof(*jobs));

	if (jobs == NULL)
		err(EXIT_FAILURE, "ranks");
	for (uint64_t i = 0; i < options->ranks; i++)
		jobs[i] = (struct job){
			.work = total->work,
			.mount = &ranks[i].mount,
			.depth = options->depth,
			.size = options->size,
			.limit = (options->file_size + options->size - 1) / options->size,
		};
	jobs_run(jobs, options->ranks, 0);
	for (const struct job *job = jobs; job < jobs + options->ranks; job++) {
		total->bytes += job->bytes;
		total->calls += job->calls;
		total->started += job->started;
		total->rewrites += job->rewrites;
		if (job->longest_commit > total->longest_commit)
			total->longest_commit = job->longest_commit;
		histogram_merge(&total->latency, &job->latency);
	}
	free(jobs);
}

static void
name_rank(struct rank *rank, const struct mount *mount, unsigned number)
{
	const char *stem = mount->options->file;

	if (snprintf(rank->final_name, sizeof(rank->final_name), "%s.%u", stem, number) >
		    REQUEST_NAME_MAX ||
	    snprintf(rank->temp_name, sizeof(rank->temp_name), "%s.%u.new", stem, number) >
		    REQUEST_NAME_MAX)
		errx(EXIT_FAILURE, "--file is too long to add a rank's number to");
	rank->options = *mount->options;
	rank->options.file = rank->options.first_name = rank->temp_name;
	rank->options.verify = false;
	rank->mount = (struct mount){ &rank->options, mount->client, mount->root };
}

static void
rename_to_final(struct rank *rank, struct job *writing)
{
	struct request request = { .procedure = PROC_RENAME,
				   .handle = &rank->mount.root,
				   .name = rank->temp_name,
				   .new_name = rank->final_name };

	client_call(rank->mount.client, request, STATUS_OK);
	writing->calls++;
	rank->options.file = rank->final_name;
	rank->options.verify = writing->mount->options->verify;
}

void
checkpoint_run(struct mount *mount, struct job *writing, struct job *reading)
{
	unsigned count = mount->options->ranks;
	struct rank *ranks = calloc(count, sizeof(*ranks));
	int64_t start = clock_now();

	if (ranks == NULL)
		err(EXIT_FAILURE, "ranks");
	*writing = (struct job){ .work = &work_write, .mount = mount };
	*reading = (struct job){ .work = &work_read, .mount = mount };
	for (unsigned i = 0; i < count; i++)
		name_rank(&ranks[i], mount, i);
	run_ranks(ranks, writing);
	for (unsigned i = 0; i < count; i++)
		rename_to_final(&ranks[i], writing);
	writing->elapsed = clock_now() - start;

	run_ranks(ranks, reading);
	reading->elapsed = reading->steady_elapsed = clock_now() - start - writing->elapsed;
	reading->steady_bytes = reading->bytes;
	free(ranks);
}
