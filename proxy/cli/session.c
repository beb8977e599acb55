#include "proxy/cli/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "proxy/cli/conf_file.h"
#include "proxy/cli/control.h"
#include "proxy/cli/tally.h"
#include "proxy/cli/user.h"
#include "proxy/config/escape.h"

/* Within the daemon's limits on a request. */
#define BATCH_PATHS 1024
#define BATCH_BYTES 60000

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct gathering {
	const struct session *session;
	void (*take)(void *context, const struct batch *batch);
	void *context;
	struct batch batch;
	size_t bytes;
};

static _Noreturn void
give_up(enum tally_code code, const char *subject, const char *cause)
{
	tally_fail(code, subject, cause);
	tally_end();
}

void *
needed(void *allocated)
{
	if (allocated == NULL)
		give_up(TALLY_FAILED, "cannot go on", strerror(ENOMEM));
	return allocated;
}

static void
on_progress(void *last, const json_t *progress)
{
	tally_progress(progress, *(bool *)last);
}

json_t *
session_ask(const struct session *session, json_t *request, bool last)
{
	const char *socket = session->config->control, *refusal, *unsaved;
	char cause[CONTROL_CAUSE_SIZE];
	json_t *reply, *result;

	if (session->user != NULL)
		json_object_set(request, "user", session->user);
	reply = control_follow(socket, needed(request), on_progress, &last, cause);
	json_decref(request);
	if (reply == NULL)
		give_up(TALLY_NO_DAEMON, socket, cause);
	if ((refusal = json_string_value(json_object_get(reply, "error"))) != NULL) {
		tally_fail(TALLY_FAILED, session->command, ESCAPED(refusal));
		json_decref(reply);
		tally_end();
	}
	result = json_incref(json_object_get(reply, "result"));
	json_decref(reply);
	if (!json_is_object(result))
		give_up(TALLY_NO_DAEMON, socket, CONTROL_UNKNOWN_FORMAT);
	if ((unsaved = json_string_value(json_object_get(result, "unsaved"))) != NULL)
		tally_fail(
			strcmp(session->command, "warm") == 0 && !session->options->pin
				? TALLY_OK
				: TALLY_FAILED,
			"a restart will undo this, as datasets.json in state_dir cannot be saved",
			ESCAPED(unsaved));
	return result;
}

json_t *
session_path(const struct place *place)
{
	char mount[ESCAPE_SIZE(PATH_MAX)], below[ESCAPE_SIZE(PATH_MAX)];

	return needed(json_pack("{s:s, s:s}", "mount",
				escape_string(mount, sizeof(mount), place->mount), "below",
				escape_string(below, sizeof(below), place->below)));
}

static void
hand_on(struct gathering *gathering)
{
	gathering->take(gathering->context, &gathering->batch);
	json_array_clear(gathering->batch.paths);
	json_array_clear(gathering->batch.typed);
	gathering->bytes = 0;
}

static void
add_place(struct gathering *gathering, const struct place *place, const char *typed)
{
	struct batch *batch = &gathering->batch;
	char shown[ESCAPE_SIZE(PATH_MAX)];
	json_t *path = session_path(place);
	size_t bytes = json_dumpb(path, NULL, 0, JSON_COMPACT) + 1;
	size_t count = json_array_size(batch->paths);

	if (count == BATCH_PATHS || (count > 0 && gathering->bytes + bytes > BATCH_BYTES))
		hand_on(gathering);
	json_array_append_new(batch->paths, path);
	json_array_append_new(
		batch->typed,
		typed != NULL ? needed(json_string(escape_string(shown, sizeof(shown), typed)))
			      : json_null());
	gathering->bytes += bytes;
}

static void
add_path(struct gathering *gathering, const char *typed)
{
	struct place place, unfollowed;
	const char *cause = place_find(gathering->session->mounts, typed, &place, &unfollowed);

	/* The link itself may be what has changed. */
	if (unfollowed.mount[0] != '\0' && strcmp(gathering->session->command, "warm") != 0)
		add_place(gathering, &unfollowed, NULL);
	if (cause == NULL)
		add_place(gathering, &place, typed);
	else
		tally_fail(TALLY_FAILED, typed, cause);
}

/* A path a line, however the lines end. */
static void
add_list(struct gathering *gathering, const char *file)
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
			add_path(gathering, path);
	}
	if (ferror(in))
		give_up(TALLY_FAILED, file, strerror(errno));
	free(line);
	fclose(in);
}

void
session_gather(const struct session *session,
	       void (*take)(void *context, const struct batch *batch), void *context)
{
	struct gathering gathering = { .session = session, .take = take, .context = context };
	struct batch *batch = &gathering.batch;

	batch->paths = needed(json_array());
	batch->typed = needed(json_array());
	for (char **typed = session->options->operands; *typed != NULL; typed++)
		add_path(&gathering, *typed);
	if (session->options->list != NULL)
		add_list(&gathering, session->options->list);
	batch->last = true;
	if (json_array_size(batch->paths) > 0)
		hand_on(&gathering);
	json_decref(batch->paths);
	json_decref(batch->typed);
}

/* Without the daemon, looking at a path under its mount would hang. */
static void
expect_daemon(const char *socket)
{
	char cause[CONTROL_CAUSE_SIZE];
	json_t *status = control_ask(socket, "status", CONTROL_TIMEOUT_MS, cause);

	if (status == NULL)
		give_up(TALLY_NO_DAEMON, socket, cause);
	json_decref(status);
}

struct session
session_begin(const struct options *options, const char *command)
{
	struct session session = { .options = options, .command = command };
	bool sound;

	session.config = conf_file_read(options, &sound);
	if (session.config == NULL || session.config->control == NULL) {
		config_free(session.config);
		options_exit(options, EX_CONFIG);
	}
	tally_begin(options, command);
	tally_keep_time();
	if (options->user != NULL && (session.user = user_describe(options->user)) == NULL)
		give_up(TALLY_FAILED, options->user, "no such user");
	expect_daemon(session.config->control);
	session.mounts = needed(mount_table_read("/proc/self/mounts", session.config));
	if (session.user != NULL && user_stand_by(session.user))
		mount_table_read_links_with(session.mounts, user_read_link);
	return session;
}

void
session_end(struct session *session)
{
	json_decref(session->user);
	mount_table_free(session->mounts);
	config_free(session->config);
	tally_end();
}
