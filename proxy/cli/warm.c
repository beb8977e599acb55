/* nfsplus warm: has all its paths measured, then the dataset enrolled, then the paths loaded. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/session.h"
#include "proxy/cli/tally.h"
#include "proxy/config/quantity.h"

/* More than these make one dataset together, as a list does. */
#define MAX_DATASETS 8

struct warming {
	struct session session;
	json_t *batches; /* each as text, which takes a fraction of the memory */
	json_int_t id;   /* the daemon's, or 0 */
};

static json_t *
pack(const struct batch *batch)
{
	json_t *both = needed(json_pack("[O, O]", batch->paths, batch->typed));
	char *text = needed(json_dumps(both, JSON_COMPACT));
	json_t *packed = needed(json_string(text));

	free(text);
	json_decref(both);
	return packed;
}

static struct batch
unpack(const struct warming *warming, size_t index)
{
	const char *text = json_string_value(json_array_get(warming->batches, index));
	json_t *both = needed(json_loads(text, 0, NULL));
	struct batch batch = { json_incref(json_array_get(both, 0)),
			       json_incref(json_array_get(both, 1)),
			       index + 1 == json_array_size(warming->batches) };

	json_decref(both);
	return batch;
}

static void
release(struct batch *batch)
{
	json_decref(batch->paths);
	json_decref(batch->typed);
}

static void
keep(void *context, const struct batch *batch)
{
	const struct warming *warming = context;

	json_array_append_new(warming->batches, pack(batch));
}

static void
measure(struct warming *warming, size_t index)
{
	const struct options *options = warming->session.options;
	struct batch batch = unpack(warming, index);
	bool selective = options->list != NULL || json_array_size(warming->batches) > 1 ||
			 json_array_size(batch.paths) > MAX_DATASETS;
	json_t *request = json_pack(
		"{s:s, s:O, s:o*, s:b}", "command", "measure", "paths", batch.paths, "warmup",
		options->check || options->cluster ? NULL : json_integer(warming->id), "selective",
		selective);
	json_t *result = session_ask(&warming->session, request, false);

	warming->id = integer_of(result, "warmup");
	tally_measured(result, batch.typed);
	json_array_set_new(warming->batches, index, pack(&batch));
	json_decref(result);
	release(&batch);
}

/* Returns whether there is something to load, and room for it. */
static bool
enrol(const struct warming *warming)
{
	const struct options *options = warming->session.options;
	uint64_t seconds =
		options->pin_for / QUANTITY_SECOND + (options->pin_for % QUANTITY_SECOND > 0);
	json_t *request = json_pack("{s:s, s:I}", "command", "enrol", "warmup", warming->id),
	       *result;
	bool enrolled;

	if (options->pin)
		json_object_set_new(request, "pin",
				    needed(json_pack("{s:s*, s:I}", "tag", options->tag, "seconds",
						     (json_int_t)seconds)));
	result = session_ask(&warming->session, request, false);
	enrolled = json_is_true(json_object_get(result, "enrolled"));
	tally_enrolled(result);
	json_decref(result);
	return enrolled;
}

/* Returns whether there is room to go on. */
static bool
load(const struct warming *warming, size_t index)
{
	struct batch batch = unpack(warming, index);
	json_t *request = json_pack("{s:s, s:O, s:I, s:b}", "command", "load", "paths", batch.paths,
				    "warmup", warming->id, "last", batch.last);
	json_t *result = session_ask(&warming->session, request, batch.last);
	bool room = !json_is_true(json_object_get(result, "no_room"));

	tally_result(result, batch.typed);
	json_decref(result);
	release(&batch);
	return room;
}

/* Returns true in the child, which holds no pipe that its caller could wait on, and no mount. */
static bool
detach(void)
{
	int null = open("/dev/null", O_RDWR);
	pid_t child = null >= 0 ? tally_fork() : -1;

	if (child < 0)
		tally_fail(TALLY_FAILED, "--background", strerror(errno));
	if (child != 0)
		return false;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	if (null > STDERR_FILENO)
		close(null);
	return setsid() >= 0 && chdir("/") == 0;
}

/* Returns whether to go on. */
static bool
share(const struct warming *warming, const struct batch *batch, const char *pass, uint64_t bytes)
{
	json_t *request = json_pack("{s:s, s:O, s:s, s:I}", "command", "share", "paths",
				    batch->paths, "pass", pass, "total_bytes", (json_int_t)bytes);
	json_t *result = session_ask(&warming->session, request, batch->last);
	bool go_on = tally_shared(result, batch->typed,
				  strcmp(pass, "last") == 0 || strcmp(pass, "check") == 0);

	json_decref(result);
	return go_on;
}

static bool
share_all(const struct warming *warming, const char *pass, uint64_t bytes)
{
	bool go_on = true;

	for (size_t i = 0; go_on && i < json_array_size(warming->batches); i++) {
		struct batch batch = unpack(warming, i);

		go_on = share(warming, &batch, pass, bytes);
		release(&batch);
	}
	return go_on;
}

static void
warm_cluster(const struct warming *warming)
{
	const struct options *options = warming->session.options;
	uint64_t bytes = tally_begin_sharing();

	if (options->check)
		share_all(warming, "check", 0);
	else if ((!options->background || (share_all(warming, "fit", bytes) && detach())) &&
		 share_all(warming, "first", bytes))
		share_all(warming, "last", bytes);
}

int
command_warm(const struct options *options)
{
	struct warming warming = { 0 };
	size_t count;

	if (options->cluster && (options->metadata_only || options->pin))
		options_refuse(options, "the cluster's tier has no metadata and no pins, so "
					"--cluster takes no --metadata-only, --pin or --pin-for");
	if (options->metadata_only)
		return command_warm_metadata(options);
	options_need_paths(options, "warm");
	if (options->check && (options->pin || options->background))
		options_refuse(options, "--check loads nothing, so it takes no --pin, --pin-for or "
					"--background");
	if (options->has_min && !options->check)
		options_refuse(options, "--min goes with --check");
	warming.session = session_begin(options, "warm");
	warming.batches = needed(json_array());
	session_gather(&warming.session, keep, &warming);
	count = json_array_size(warming.batches);
	for (size_t i = 0; i < count; i++)
		measure(&warming, i);
	if (options->cluster)
		warm_cluster(&warming);
	else if (count > 0 && !options->check && enrol(&warming) &&
		 (!options->background || detach()))
		for (size_t i = 0; i < count && load(&warming, i); i++)
			continue;
	json_decref(warming.batches);
	session_end(&warming.session);
}
