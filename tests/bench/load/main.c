/*
 * loadgen, a raw NFSv3 client for benchmarks. It shares no code with the daemon, and batches its
 * calls so as to cost far less than any server that it measures.
 */
#include <signal.h>
#include <stdlib.h>

#include "checkpoint.h"
#include "local_dataset.h"
#include "report.h"
#include "work.h"

static struct mount
mount_export(const struct options *options)
{
	struct client *mountd = client_open(options, options->mount_port, 1);
	struct request request = { .procedure = PROC_MNT, .name = options->export };
	struct mount mount = { .options = options };

	mount.root = client_call(mountd, request, STATUS_OK).handle;
	client_close(mountd);
	mount.client = client_open(options, options->port, options->connections);
	return mount;
}

static bool
makes_one_pass(const struct work *work)
{
	return work == &work_make || work == &work_remove || work == &work_list ||
	       work == &work_train;
}

static struct job
main_job(struct mount *mount)
{
	const struct options *options = mount->options;
	struct job job = {
		.work = work_find(options->work),
		.mount = mount,
		.depth = options->depth,
		.size = options->size,
		.limit = options->count,
		.interval = options->rate > 0 ? SECOND / (int64_t)options->rate : 0,
	};

	if (makes_one_pass(job.work) && options->files > 0) {
		job.limit = options->files;
	} else if (job.work == &work_make) {
		job.work = &work_write;
		job.limit = (options->file_size + options->size - 1) / options->size;
	}
	return job;
}

/*
 * Returns the job for --beside. It starts operations at a fixed rate and has spare streams. If it
 * waited for each reply, it would take few samples just when the server is slow, and its
 * percentiles would be too low.
 */
static struct job
beside_job(struct mount *mount)
{
	const struct options *options = mount->options;

	return (struct job){
		.work = work_find(options->beside),
		.mount = mount,
		.depth = options->beside_depth > 0 ? options->beside_depth : MAX_DEPTH,
		.size = options->beside_size,
		.interval = options->beside_depth > 0 ? 0 : SECOND / (int64_t)options->beside_rate,
	};
}

static struct options
beside_options(struct options options)
{
	if (options.beside_uid != 0)
		options.uid = options.beside_uid;
	if (options.beside_file != NULL)
		options.file = options.beside_file;
	return options;
}

static void
measure(struct mount *mount)
{
	const struct options *options = mount->options;
	const struct options second_options = beside_options(*options);
	struct mount second = { &second_options, mount->client, mount->root };
	struct job warm_up = main_job(mount);
	struct job jobs[2] = { main_job(mount) };
	struct report report = { .main = &jobs[0] };
	const struct work *work = work_find(options->work);
	uint64_t earlier_jukeboxes;

	if (options->warm_up > 0 && !makes_one_pass(work) && options->ranks == 0) {
		warm_up.limit = 0;
		jobs_run(&warm_up, 1, options->warm_up);
		report.warm_up = &warm_up;
	}
	if (options->beside != NULL) {
		jobs[1] = beside_job(&second);
		report.beside = &jobs[1];
	}
	earlier_jukeboxes = client_jukeboxes(mount->client);
	if (options->ranks > 0) {
		checkpoint_run(mount, &jobs[0], &jobs[1]);
		report.read_back = &jobs[1];
	} else {
		jobs_run(jobs, report.beside != NULL ? 2 : 1, options->time);
	}
	report.jukeboxes = client_jukeboxes(mount->client) - earlier_jukeboxes;
	report.reconnects = client_reconnects(mount->client);
	if (options->json)
		report_json(&report);
	else
		report_text(&report);
}

int
main(int argc, char **argv)
{
	const struct sigaction end_early = { .sa_handler = jobs_end_early, .sa_flags = SA_RESTART };
	struct options options;
	struct mount mount;

	options_parse(&options, argc, argv);
	if (options.into != NULL) {
		local_dataset_create(&options);
		return EXIT_SUCCESS;
	}
	sigaction(SIGUSR1, &end_early, NULL);
	mount = mount_export(&options);
	measure(&mount);
	client_close(mount.client);
	return EXIT_SUCCESS;
}
