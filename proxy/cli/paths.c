/* The commands that take paths: warm, refresh and drop. Many paths make several requests. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/conf_file.h"
#include "proxy/cli/control.h"
#include "proxy/cli/place.h"
#include "proxy/cli/tally.h"
#include "proxy/cli/user.h"
#include "proxy/config/escape.h"

/* Within the daemon's limits on a request. */
#define BATCH_PATHS 1024
#define BATCH_BYTES 60000

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct batch {
	const char *command;
	struct config *config;
	struct mount_table *mounts;
	json_t *user; /* or NULL */
	bool last;

	json_t *paths;
	json_t *typed; /* see tally_result() */
	size_t bytes;
};

static _Noreturn void
give_up(enum tally_code code, const char *subject, const char *cause)
{
	tally_fail(code, subject, cause);
	tally_end();
}

static void *
must(void *allocated)
{
	if (allocated == NULL)
		give_up(TALLY_FAILED, "cannot go on", strerror(ENOMEM));
	return allocated;
}

static void
on_progress(void *context, const json_t *progress)
{
	const struct batch *batch = context;

	tally_progress(progress, batch->last);
}

static void
send_batch(struct batch *batch)
{
	json_t *request = must(json_pack("{s:s, s:O, s:O*}", "command", batch->command, "paths",
					 batch->paths, "user", batch->user));
	char cause[CONTROL_CAUSE_SIZE];
	json_t *reply = control_follow(batch->config->control, request, on_progress, batch, cause);
	const char *refusal = json_string_value(json_object_get(reply, "error"));
	const json_t *result = json_object_get(reply, "result");

	if (reply == NULL)
		give_up(TALLY_NO_DAEMON, batch->config->control, cause);
	if (refusal != NULL)
		give_up(TALLY_FAILED, batch->command, ESCAPED(refusal));
	if (!json_is_object(result))
		give_up(TALLY_NO_DAEMON, batch->config->control,
			"the reply has an unknown format; is nfsplusd of another version?");
	tally_result(result, batch->typed);
	json_decref(reply);
	json_decref(request);
	json_array_clear(batch->paths);
	json_array_clear(batch->typed);
	batch->bytes = 0;
}

static void
add_place(struct batch *batch, const struct place *place, const char *typed)
{
	char mount[ESCAPE_SIZE(PATH_MAX)], below[ESCAPE_SIZE(PATH_MAX)],
		shown[ESCAPE_SIZE(PATH_MAX)];
	json_t *path = must(json_pack("{s:s, s:s}", "mount",
				      escape_string(mount, sizeof(mount), place->mount), "below",
				      escape_string(below, sizeof(below), place->below)));
	size_t bytes = json_dumpb(path, NULL, 0, JSON_COMPACT) + 1;
	size_t count = json_array_size(batch->paths);

	if (count == BATCH_PATHS || (count > 0 && batch->bytes + bytes > BATCH_BYTES))
		send_batch(batch);
	json_array_append_new(batch->paths, path);
	json_array_append_new(
		batch->typed,
		typed != NULL ? must(json_string(escape_string(shown, sizeof(shown), typed)))
			      : json_null());
	batch->bytes += bytes;
}

static void
add_path(struct batch *batch, const char *typed)
{
	struct place place, unfollowed;
	const char *cause = place_find(batch->mounts, typed, &place, &unfollowed);

	/* The link itself may be what has changed. */
	if (unfollowed.mount[0] != '\0' && strcmp(batch->command, "warm") != 0)
		add_place(batch, &unfollowed, NULL);
	if (cause == NULL)
		add_place(batch, &place, typed);
	else
		tally_fail(TALLY_FAILED, typed, cause);
}

/* A path a line, however the lines end. */
static void
add_list(struct batch *batch, const char *file)
{
	FILE *in = strcmp(file, "-") == 0 ? stdin : fopen(file, "re");
	char *line = NULL;
	size_t room = 0;
	ssize_t size;

	if (in == NULL)
		give_up(TALLY_FAILED, file, strerror(errno));
	for (bool first = true; (size = getline(&line, &room, in)) > 0; first = false) {
		bool marked = first && strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0;
		const char *path = marked ? line + strlen(BYTE_ORDER_MARK) : line;

		if (strlen(line) != (size_t)size)
			give_up(TALLY_FAILED, file,
				"it has a NUL; list one path a line, and not in UTF-16");
		if (line[size - 1] == '\n')
			line[--size] = '\0';
		if (size > 0 && line[size - 1] == '\r')
			line[--size] = '\0';
		if (*path != '\0')
			add_path(batch, path);
	}
	if (ferror(in))
		give_up(TALLY_FAILED, file, strerror(errno));
	free(line);
	fclose(in);
}

/* Without the daemon, looking at a path under its mount would hang. */
static void
expect_daemon(const char *socket)
{
	json_t *request = must(json_pack("{s:s}", "command", "status"));
	char cause[CONTROL_CAUSE_SIZE];
	json_t *status = control_call(socket, request, CONTROL_TIMEOUT_MS, cause);

	json_decref(request);
	if (status == NULL)
		give_up(TALLY_NO_DAEMON, socket, cause);
	json_decref(status);
}

static int
run(const struct options *options, const char *command)
{
	struct batch batch = { .command = command };
	bool sound;

	if (options->operands[0] == NULL && options->list == NULL)
		options_refuse(options, "%s needs a PATH, or --list FILE", command);
	batch.config = conf_file_read(options, &sound);
	if (batch.config == NULL || batch.config->control == NULL) {
		config_free(batch.config);
		return EX_CONFIG;
	}
	tally_begin(options, command);
	if (options->user != NULL && (batch.user = user_describe(options->user)) == NULL)
		give_up(TALLY_FAILED, options->user, "no such user");
	expect_daemon(batch.config->control);
	batch.mounts = must(mount_table_read("/proc/self/mounts", batch.config));
	batch.paths = must(json_array());
	batch.typed = must(json_array());
	for (char **typed = options->operands; *typed != NULL; typed++)
		add_path(&batch, *typed);
	if (options->list != NULL)
		add_list(&batch, options->list);
	batch.last = true;
	if (json_array_size(batch.paths) > 0)
		send_batch(&batch);
	json_decref(batch.paths);
	json_decref(batch.typed);
	json_decref(batch.user);
	mount_table_free(batch.mounts);
	config_free(batch.config);
	tally_end();
}

int
command_warm(const struct options *options)
{
	if (!options->metadata_only)
		options_refuse(options, "this release caches no file data; to load names, "
					"attributes and access, add --metadata-only");
	return run(options, "warm");
}

int
command_refresh(const struct options *options)
{
	return run(options, "refresh");
}

int
command_drop(const struct options *options)
{
	return run(options, "drop");
}
