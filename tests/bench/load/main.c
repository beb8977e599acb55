/*
 * loadgen, a raw NFSv3 client for benchmarks. It shares no code with the daemon, and batches its
 * calls so as to cost far less than any server that it measures.
 */
#include <stdlib.h>

#include "folder.h"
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
	};

	if (job.work == &work_make && options->files > 0) {
		job.limit = options->files;
	} else if (job.work == &work_make) {
		job.work = &work_write;
		job.limit = (options->file_size + options->size - 1) / options->size;
	}
	return job;
}

/*
 * It goes by the clock and has streams to spare. If it waited for each reply, it would take few
 * samples just when the server is slow, and the percentiles would flatter it.
 */
static struct job
beside_job(struct mount *mount)
{
	const struct options *options = mount->options;

	return (struct job){
		.work = work_find(options->beside),
		.mount = mount,
		.depth = MAX_DEPTH,
		.size = options->beside_size,
		.interval = SECOND / (int64_t)options->beside_rate,
	};
}

static void
warm_up(struct mount *mount)
{
	struct job job = main_job(mount);

	if (mount->options->warm_up == 0 || work_find(mount->options->work) == &work_make)
		return;
	job.limit = 0;
	jobs_run(&job, 1, mount->options->warm_up);
}

static void
measure(struct mount *mount)
{
	const struct options *options = mount->options;
	uint64_t jukeboxes = client_jukeboxes(mount->client);
	struct job jobs[2] = { main_job(mount) };
	struct job *beside = NULL;

	if (options->beside != NULL) {
		beside = &jobs[1];
		*beside = beside_job(mount);
	}
	jobs_run(jobs, beside != NULL ? 2 : 1, options->time);
	jukeboxes = client_jukeboxes(mount->client) - jukeboxes;
	if (options->json)
		report_json(jobs, beside, jukeboxes);
	else
		report_text(jobs, beside, jukeboxes);
}

int
main(int argc, char **argv)
{
	struct options options;
	struct mount mount;

	options_parse(&options, argc, argv);
	if (options.into != NULL) {
		folder_make(&options);
		return EXIT_SUCCESS;
	}
	mount = mount_export(&options);
	warm_up(&mount);
	measure(&mount);
	client_close(mount.client);
	return EXIT_SUCCESS;
}
