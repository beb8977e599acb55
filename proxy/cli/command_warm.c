/*
 * The command warm. It runs on the main thread, and drives the daemon through three phases:
 * 1. "measure" walks each batch of paths, and adds up the sizes.
 * 2. "enrol" registers the dataset and its pin, if it fits in the cache.
 * 3. "load" reads the data of each batch.
 *
 * A bad path ends it in the first phase, so that it has changed nothing. --check stops after the
 * first phase. With --cluster, passes of "share" replace the other two.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/quantity.h"

/* Up to this many paths are a dataset each. More, or those of --list, are one together. */
#define MAX_DATASETS 8

struct warm_command {
	struct task_client client;
	size_t batch_count;
	json_int_t warmup_id; /* assigned by the daemon; 0 until then */
};

/*
 * Returns false if the batch has a bad path. With several batches even --check begins a warm-up in
 * the daemon, because that remembers which files have been counted.
 */
static bool
measure_batch(struct warm_command *warm, size_t index)
{
	const struct cmdline *cmdline = warm->client.cmdline;
	struct path_batch batch = task_client_batch(&warm->client, index);
	bool selective = cmdline->list_file != NULL || warm->batch_count > 1 ||
			 json_array_size(batch.paths) > MAX_DATASETS;
	json_t *request = task_client_request("measure", &batch), *result;

	if (!cmdline->cluster && (!cmdline->check || warm->batch_count > 1))
		json_object_update_new(request, json_pack("{s:I, s:b, s:b, s:b, s:b}", "warmup",
							  warm->warmup_id, "selective", selective,
							  "only", cmdline->check, "to_pin",
							  cmdline->pin, "last", batch.last));
	result = task_client_call(&warm->client, request, false);
	warm->warmup_id = field_integer(result, "warmup");
	summary_add_measurement(result, batch.typed);
	json_decref(result);
	task_client_free_batch(&batch);
	return !summary_has_failed();
}

/* Returns whether there is something to load, and the cache has room for it. */
static bool
register_dataset(const struct warm_command *warm)
{
	const struct cmdline *cmdline = warm->client.cmdline;
	uint64_t seconds =
		cmdline->pin_for / QUANTITY_SECOND + (cmdline->pin_for % QUANTITY_SECOND > 0);
	json_t *request = json_pack("{s:s, s:I}", "command", "enrol", "warmup", warm->warmup_id),
	       *result;
	bool registered;

	if (cmdline->pin)
		json_object_set_new(request, "pin",
				    must(json_pack("{s:s*, s:I}", "tag", cmdline->pin_tag,
						   "seconds", (json_int_t)seconds)));
	result = task_client_call(&warm->client, request, false);
	registered = field_is_true(result, "enrolled");
	summary_add_registration(result);
	json_decref(result);
	return registered;
}

/* Returns false if the cache has run out of room. */
static bool
load_batch(const struct warm_command *warm, size_t index)
{
	struct path_batch batch = task_client_batch(&warm->client, index);
	json_t *request = task_client_request("load", &batch), *result;
	bool has_room;

	json_object_update_new(
		request, json_pack("{s:I, s:b}", "warmup", warm->warmup_id, "last", batch.last));
	result = task_client_call(&warm->client, request, batch.last);
	has_room = !field_is_true(result, "no_room");
	summary_add_result(result, batch.typed);
	json_decref(result);
	task_client_free_batch(&batch);
	return has_room;
}

/*
 * Forks, and returns true in the child. The child redirects its standard streams and leaves its
 * working directory, so that it blocks neither a pipe's reader nor an unmount.
 */
static bool
fork_to_background(void)
{
	int null_fd = open("/dev/null", O_RDWR);
	pid_t child = null_fd >= 0 ? summary_fork() : -1;

	if (child < 0)
		summary_add_message_about(CLI_EXIT_FAILED, "--background", "%s", strerror(errno));
	if (child != 0)
		return false;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	if (null_fd > STDERR_FILENO)
		close(null_fd);
	return setsid() >= 0 && chdir("/") == 0;
}

/* Returns false if the shared tier has no room, or a path cannot be shared. */
static bool
share_all_batches(const struct warm_command *warm, const char *pass, uint64_t bytes)
{
	bool has_room = true, last_pass = strcmp(pass, "last") == 0 || strcmp(pass, "check") == 0;

	for (size_t i = 0; has_room && i < warm->batch_count; i++) {
		struct path_batch batch = task_client_batch(&warm->client, i);
		json_t *request = task_client_request("share", &batch), *result;

		json_object_update_new(request, json_pack("{s:s, s:I}", "pass", pass, "total_bytes",
							  (json_int_t)bytes));
		result = task_client_call(&warm->client, request, batch.last);
		has_room = summary_add_share_result(result, batch.typed, last_pass);
		json_decref(result);
		task_client_free_batch(&batch);
	}
	return has_room;
}

/*
 * Loads the data into the shared tier. The "first" pass skips what other hosts have claimed, so
 * that all hosts fetch in parallel. The "last" pass waits for those hosts, and fetches what they
 * left. "fit" only asks whether the data is accepted, and "check" only counts what is cached.
 */
static void
warm_cluster(const struct warm_command *warm)
{
	const struct cmdline *cmdline = warm->client.cmdline;
	uint64_t bytes = summary_begin_sharing();

	if (cmdline->check)
		share_all_batches(warm, "check", 0);
	else if (share_all_batches(warm, "fit", bytes) &&
		 (!cmdline->background || fork_to_background()) &&
		 share_all_batches(warm, "first", bytes))
		share_all_batches(warm, "last", bytes);
}

int
command_warm(struct cmdline *cmdline)
{
	struct warm_command warm = { 0 };
	size_t count;

	if (cmdline->cluster && (cmdline->metadata_only || cmdline->pin))
		cmdline_usage_error(
			cmdline, "the shared tier gets data and metadata together, and has no "
				 "pins, so --cluster takes no --metadata-only, --pin or --pin-for");
	if (cmdline->metadata_only && (cmdline->check || cmdline->background || cmdline->pin ||
				       (cmdline->given & OPTION_MIN) != 0))
		cmdline_usage_error(cmdline, "--metadata-only takes no --check, --min, "
					     "--background, --pin or --pin-for");
	if (cmdline->metadata_only)
		return command_on_paths(cmdline);
	cmdline_require_paths(cmdline);
	if (cmdline->check && (cmdline->pin || cmdline->background))
		cmdline_usage_error(cmdline,
				    "--check loads nothing, so it takes no --pin, --pin-for or "
				    "--background");
	if ((cmdline->given & OPTION_MIN) != 0 && !cmdline->check)
		cmdline_usage_error(cmdline, "--min goes with --check");
	warm.client = task_client_begin(cmdline);
	count = warm.batch_count = task_client_read_paths(&warm.client);
	for (size_t i = 0; i < count; i++)
		if (!measure_batch(&warm, i))
			task_client_refuse(&warm.client);
	if (cmdline->cluster)
		warm_cluster(&warm);
	else if (count > 0 && !cmdline->check && register_dataset(&warm) &&
		 (!cmdline->background || fork_to_background()))
		for (size_t i = 0; i < count && load_batch(&warm, i); i++)
			continue;
	task_client_end(&warm.client);
}
