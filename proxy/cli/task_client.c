#include "proxy/cli/task_client.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/lib/quantity.h"

#define AUTH_SYS_MAX_GROUPS 16

/* These keep a request within the daemon's limits. */
#define MAX_BATCH_PATHS 1024
#define MAX_BATCH_BYTES 60000

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct path_batcher {
	const struct task_client *client;
	void (*handle_batch)(void *context, const struct path_batch *batch);
	void *context;
	struct path_batch batch;
	size_t bytes;
};

/* adopt_user() sets this for readlink_as_user(). */
static struct {
	uid_t uid;
	gid_t gid;
} adopted_user;

static int
compare_groups(const void *a, const void *b)
{
	gid_t first = *(const gid_t *)a, second = *(const gid_t *)b;

	return (first > second) - (first < second);
}

/* Returns the "user" member of a request for a name or a uid, or NULL. It can block on NSS. */
static json_t *
lookup_user(const char *name)
{
	static gid_t groups[NGROUPS_MAX];
	const struct passwd *user = getpwnam(name);
	int count = NGROUPS_MAX;
	json_t *list;
	uint64_t uid;

	if (user == NULL && quantity_parse(QUANTITY_COUNT, name, &uid) && uid == (uid_t)uid)
		user = getpwuid((uid_t)uid);
	if (user == NULL || getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
		return NULL;

	/* The kernel sorts a process's groups and sends the first ones, so do the same. */
	qsort(groups, (size_t)count, sizeof(gid_t), compare_groups);
	list = json_array();
	for (int i = 0; i < count && i < AUTH_SYS_MAX_GROUPS; i++)
		json_array_append_new(list, json_integer(groups[i]));
	return json_pack("{s:I, s:I, s:o}", "uid", (json_int_t)user->pw_uid, "gid",
			 (json_int_t)user->pw_gid, "groups", list);
}

/* Takes on the groups of a user from lookup_user(), for readlink_as_user(). Only root can. */
static bool
adopt_user(const json_t *user)
{
	const json_t *list = json_object_get(user, "groups");
	gid_t groups[AUTH_SYS_MAX_GROUPS];
	size_t count;

	for (count = 0; count < json_array_size(list) && count < AUTH_SYS_MAX_GROUPS; count++)
		groups[count] = (gid_t)json_integer_value(json_array_get(list, count));
	adopted_user.uid = (uid_t)field_integer(user, "uid");
	adopted_user.gid = (gid_t)field_integer(user, "gid");
	return geteuid() == 0 && setgroups(count, groups) == 0;
}

/*
 * Works like readlink(), but retries as the adopted user after EACCES, which root gets on a
 * root_squash export.
 */
static ssize_t
readlink_as_user(const char *path, char *target, size_t size)
{
	ssize_t length = readlink(path, target, size);

	if (length >= 0 || errno != EACCES)
		return length;
	setfsgid(adopted_user.gid);
	setfsuid(adopted_user.uid);
	length = readlink(path, target, size);
	setfsuid(geteuid());
	setfsgid(getegid());
	return length;
}

static void
handle_progress(void *last, const json_t *progress)
{
	summary_show_progress(progress, *(bool *)last);
}

json_t *
task_client_call(const struct task_client *client, json_t *request, bool last)
{
	const struct cmdline *cmdline = client->cmdline;
	const char *socket = cmdline->config->control, *error;
	bool needs_saving = strcmp(cmdline->command, "warm") != 0 || cmdline->pin;
	json_t *reply, *result;
	struct errmsg errmsg;

	if (client->user != NULL)
		json_object_set(request, "user", client->user);
	if ((reply = control_client_follow(socket, request, handle_progress, &last, &errmsg)) ==
	    NULL)
		summary_fail(CLI_EXIT_NO_DAEMON, socket, errmsg.text);
	if ((error = field_string(reply, "error")) != NULL) {
		error = ESCAPED(error);
		json_decref(reply);
		summary_fail(CLI_EXIT_FAILED, cmdline->command, error);
	}
	result = json_incref(json_object_get(reply, "result"));
	json_decref(reply);
	if (!json_is_object(result))
		summary_fail(CLI_EXIT_NO_DAEMON, socket, CONTROL_CLIENT_UNKNOWN_FORMAT);
	if ((error = field_string(result, "unsaved")) != NULL)
		summary_add_message_about(
			needs_saving ? CLI_EXIT_FAILED : CLI_EXIT_OK,
			"a restart will undo this, as datasets.json in state_dir cannot be saved",
			"%s", ESCAPED(error));
	return result;
}

json_t *
task_client_path_json(const struct mapped_path *mapped)
{
	char mount[ESCAPE_SIZE(PATH_MAX)], below[ESCAPE_SIZE(PATH_MAX)];

	return must(json_pack("{s:s, s:s}", "mount",
			      escape_string(mount, sizeof(mount), mapped->mount), "below",
			      escape_string(below, sizeof(below), mapped->below)));
}

static void
flush_batch(struct path_batcher *batcher)
{
	batcher->handle_batch(batcher->context, &batcher->batch);
	json_array_clear(batcher->batch.paths);
	json_array_clear(batcher->batch.typed);
	batcher->bytes = 0;
}

static void
add_mapped_path(struct path_batcher *batcher, const struct mapped_path *mapped, const char *typed)
{
	struct path_batch *batch = &batcher->batch;
	char escaped[ESCAPE_SIZE(PATH_MAX)];
	json_t *path = task_client_path_json(mapped);
	size_t bytes = json_dumpb(path, NULL, 0, JSON_COMPACT) + 1;
	size_t count = json_array_size(batch->paths);

	if (count == MAX_BATCH_PATHS || (count > 0 && batcher->bytes + bytes > MAX_BATCH_BYTES))
		flush_batch(batcher);
	json_array_append_new(batch->paths, path);
	json_array_append_new(
		batch->typed,
		typed != NULL ? must(json_string(escape_string(escaped, sizeof(escaped), typed)))
			      : json_null());
	batcher->bytes += bytes;
}

static void
add_path(struct path_batcher *batcher, const char *typed)
{
	struct mapped_path mapped, unfollowed;
	const char *errmsg = path_mapper_map(batcher->client->mapper, typed, &mapped, &unfollowed);

	/* For refresh and drop, the symbolic link itself may be what has changed. */
	if (unfollowed.mount[0] != '\0' && strcmp(batcher->client->cmdline->command, "warm") != 0)
		add_mapped_path(batcher, &unfollowed, NULL);
	if (errmsg == NULL)
		add_mapped_path(batcher, &mapped, typed);
	else
		summary_add_message_about(CLI_EXIT_FAILED, typed, "%s", errmsg);
}

/* Reads one path per line, with LF or CRLF. The file may start with a UTF-8 byte order mark. */
static void
add_list_file(struct path_batcher *batcher, const char *file)
{
	FILE *in = strcmp(file, "-") == 0 ? stdin : fopen(file, "re");
	char *line = NULL;
	size_t capacity = 0;
	ssize_t size;

	if (in == NULL)
		summary_fail(CLI_EXIT_FAILED, file, strerror(errno));
	for (bool first = true; (size = getline(&line, &capacity, in)) > 0; first = false) {
		bool has_bom =
			first && strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0;
		const char *path = has_bom ? line + strlen(BYTE_ORDER_MARK) : line;

		if (strlen(line) != (size_t)size)
			summary_fail(
				CLI_EXIT_FAILED, file,
				"it has NUL bytes; list one path a line, in UTF-8 and not UTF-16");
		if (line[size - 1] == '\n')
			line[--size] = '\0';
		if (size > 0 && line[size - 1] == '\r')
			line[--size] = '\0';
		if (*path != '\0')
			add_path(batcher, path);
	}
	if (ferror(in))
		summary_fail(CLI_EXIT_FAILED, file, strerror(errno));
	free(line);
	fclose(in);
}

void
task_client_for_each_batch(const struct task_client *client,
			   void (*handle_batch)(void *context, const struct path_batch *batch),
			   void *context)
{
	struct path_batcher batcher = { .client = client,
					.handle_batch = handle_batch,
					.context = context };
	struct path_batch *batch = &batcher.batch;

	batch->paths = must(json_array());
	batch->typed = must(json_array());
	for (char **typed = client->cmdline->operands; *typed != NULL; typed++)
		add_path(&batcher, *typed);
	if (client->cmdline->list_file != NULL)
		add_list_file(&batcher, client->cmdline->list_file);
	batch->last = true;
	if (json_array_size(batch->paths) > 0)
		flush_batch(&batcher);
	json_decref(batch->paths);
	json_decref(batch->typed);
}

struct path_mapper *
task_client_new_mapper(const struct config *config, struct errmsg *errmsg)
{
	json_t *status =
		control_client_query(config->control, "status", CONTROL_CLIENT_TIMEOUT_MS, errmsg);

	if (status == NULL)
		return NULL;
	json_decref(status);
	return path_mapper_new(MOUNT_TABLE_PATH, config);
}

struct task_client
task_client_begin(struct cmdline *cmdline)
{
	struct task_client client = { .cmdline = cmdline };
	struct errmsg errmsg;

	cmdline_load_config(cmdline, CONF_ERRORS_PRINT);
	summary_begin(cmdline);
	summary_start_timer();
	if (cmdline->user != NULL && (client.user = lookup_user(cmdline->user)) == NULL)
		summary_fail(CLI_EXIT_FAILED, cmdline->user, "no such user");
	if ((client.mapper = task_client_new_mapper(cmdline->config, &errmsg)) == NULL)
		summary_fail(CLI_EXIT_NO_DAEMON, cmdline->config->control, errmsg.text);
	if (client.user != NULL && adopt_user(client.user))
		client.mapper->read_link = readlink_as_user;
	return client;
}

void
task_client_end(struct task_client *client)
{
	json_decref(client->user);
	path_mapper_free(client->mapper);
	summary_exit();
}
