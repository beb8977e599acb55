#include "proxy/cli/task_client.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "nfs/credential.h"
#include "nfs/path.h"
#include "proxy/cli/control_client.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/lib/pin_tag.h"
#include "proxy/lib/quantity.h"

/* These keep a request within the daemon's limits. */
#define MAX_BATCH_PATHS 1024
#define MAX_BATCH_BYTES 48000
#define MAX_MOUNTS_BYTES 12000

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The kernel's overflow gid, which owns no files. */
#define NO_GROUP 65534

struct path_batcher {
	struct task_client *client;
	json_t *paths, *typed;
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

static bool
parse_id(const char *text, uint64_t *id)
{
	return quantity_parse(QUANTITY_COUNT, text, id) && *id < (uid_t)-1;
}

/*
 * Returns the "user" member of a request for "UID" or "UID:GID", or NULL. Without an account,
 * nothing says which groups the user has, so none is assumed.
 */
static json_t *
numeric_user(const char *text)
{
	char *uid_text = must(strdup(text)), *gid_text = uid_text;
	uint64_t uid, gid = NO_GROUP;
	bool valid = parse_id(strsep(&gid_text, ":"), &uid) &&
		     (gid_text == NULL || parse_id(gid_text, &gid));

	free(uid_text);
	return valid ? json_pack("{s:I, s:I, s:[]}", "uid", (json_int_t)uid, "gid", (json_int_t)gid,
				 "groups")
		     : NULL;
}

/* Returns the "user" member of a request for the value of --user, or NULL. It can block on NSS. */
static json_t *
lookup_user(const char *name)
{
	static gid_t groups[NGROUPS_MAX];
	const struct passwd *user = getpwnam(name);
	int count = NGROUPS_MAX;
	json_t *list;
	uint64_t uid;

	if (user == NULL && parse_id(name, &uid))
		user = getpwuid((uid_t)uid);
	if (user == NULL)
		return numeric_user(name);
	if (getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
		return NULL;

	/* The kernel sorts a process's groups and sends the first ones, so do the same. */
	qsort(groups, (size_t)count, sizeof(gid_t), compare_groups);
	list = json_array();
	for (int i = 0; i < count && i < CREDENTIAL_MAX_GROUPS; i++)
		json_array_append_new(list, json_integer(groups[i]));
	return json_pack("{s:I, s:I, s:o}", "uid", (json_int_t)user->pw_uid, "gid",
			 (json_int_t)user->pw_gid, "groups", list);
}

/* Takes on the groups of a user from lookup_user(), for readlink_as_user(). Only root can. */
static bool
adopt_user(const json_t *user)
{
	const json_t *list = json_object_get(user, "groups");
	gid_t groups[CREDENTIAL_MAX_GROUPS];
	size_t count;

	for (count = 0; count < json_array_size(list) && count < CREDENTIAL_MAX_GROUPS; count++)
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
	json_t *pair = must(json_pack("[O, O]", batcher->paths, batcher->typed));
	char *text = must(json_dumps(pair, JSON_COMPACT));

	json_array_append_new(batcher->client->batches, must(json_string(text)));
	free(text);
	json_decref(pair);
	json_array_clear(batcher->paths);
	json_array_clear(batcher->typed);
	batcher->bytes = 0;
}

/* Without `typed`, the path is one that the user has not given, so it may fail in silence. */
static void
add_mapped_path(struct path_batcher *batcher, const struct mapped_path *mapped, const char *typed)
{
	char escaped[ESCAPE_SIZE(PATH_MAX)];
	json_t *path = task_client_path_json(mapped);
	size_t bytes, count = json_array_size(batcher->paths);

	if (typed == NULL)
		json_object_set_new(path, "optional", json_true());
	bytes = json_dumpb(path, NULL, 0, JSON_COMPACT) + 1;
	if (count == MAX_BATCH_PATHS || (count > 0 && batcher->bytes + bytes > MAX_BATCH_BYTES))
		flush_batch(batcher);
	json_array_append_new(batcher->paths, path);
	json_array_append_new(
		batcher->typed,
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

/* As in the output of sha256sum, a backslash at the start of a line says that it has escapes. */
static void
add_line(struct path_batcher *batcher, const char *line)
{
	static const char escaped_start[] = "\\" PATH_MAPPER_LOCALHOST "/";
	char path[PATH_MAX];

	if (strncmp(line, escaped_start, strlen(escaped_start)) != 0)
		add_path(batcher, line);
	else if (escape_undo(path, sizeof(path), line + 1))
		add_path(batcher, path);
	else
		summary_add_message_about(
			CLI_EXIT_FAILED, line,
			"it is too long, or has another escape than \\\\ and \\x01 to \\xff");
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
			add_line(batcher, path);
	}
	if (ferror(in))
		summary_fail(CLI_EXIT_FAILED, file, strerror(errno));
	free(line);
	fclose(in);
}

size_t
task_client_read_paths(struct task_client *client)
{
	struct path_batcher batcher = { client, must(json_array()), must(json_array()), 0 };

	client->batches = must(json_array());
	for (char **typed = client->cmdline->operands; *typed != NULL; typed++)
		add_path(&batcher, *typed);
	if (client->cmdline->list_file != NULL)
		add_list_file(&batcher, client->cmdline->list_file);
	if (json_array_size(batcher.paths) > 0)
		flush_batch(&batcher);
	if (json_array_size(client->batches) == 0 && !summary_has_failed())
		fprintf(stderr, "%s: the list is empty\n", client->cmdline->program);
	json_decref(batcher.paths);
	json_decref(batcher.typed);
	if (summary_has_failed())
		task_client_refuse(client);
	return json_array_size(client->batches);
}

/* Adds the mounts that contain `path`, or without `containing` the others, while they fit. */
static void
add_mounts(json_t *mounts, const struct path_mapper *mapper, const char *path, bool containing)
{
	size_t bytes = json_dumpb(mounts, NULL, 0, JSON_COMPACT);

	for (const struct mapper_mount *mount = mapper->last_mount; mount != NULL;
	     mount = mount->previous) {
		char point[ESCAPE_SIZE(PATH_MAX)], source[ESCAPE_SIZE(PATH_MAX)];
		json_t *json;

		if (mount->source == NULL)
			continue;
		escape_string(point, sizeof(point), mount->point);
		escape_string(source, sizeof(source), mount->source);
		if ((path_below(path, source) != NULL) != containing)
			continue;
		json = must(
			json_pack("{s:s, s:s, s:s}", "point", point, "mount", source, "below", ""));
		bytes += json_dumpb(json, NULL, 0, JSON_COMPACT) + 1;
		if (bytes <= MAX_MOUNTS_BYTES)
			json_array_append(mounts, json);
		json_decref(json);
	}
}

struct path_batch
task_client_batch(const struct task_client *client, size_t index)
{
	const char *text = json_string_value(json_array_get(client->batches, index));
	json_t *pair = must(json_loads(text, 0, NULL));
	struct path_batch batch = { json_incref(json_array_get(pair, 0)),
				    json_incref(json_array_get(pair, 1)), must(json_array()),
				    index + 1 == json_array_size(client->batches) };
	const char *first = field_text(json_array_get(batch.paths, 0), "mount");

	/* If not all mounts fit into the request, those of the first path matter most. */
	add_mounts(batch.mounts, client->mapper, first, true);
	add_mounts(batch.mounts, client->mapper, first, false);
	json_decref(pair);
	return batch;
}

void
task_client_free_batch(struct path_batch *batch)
{
	json_decref(batch->paths);
	json_decref(batch->typed);
	json_decref(batch->mounts);
}

json_t *
task_client_request(const char *command, const struct path_batch *batch)
{
	return must(json_pack("{s:s, s:O, s:O}", "command", command, "paths", batch->paths,
			      "mounts", batch->mounts));
}

void
task_client_refuse(struct task_client *client)
{
	const struct cmdline *cmdline = client->cmdline;
	const char *first = cmdline->operands[0];
	bool several = cmdline->list_file != NULL || cmdline->operands[1] != NULL;

	if (several && (cmdline->given & OPTION_PIN) != 0 && cmdline->pin_tag == NULL &&
	    first != NULL && pin_tag_is_valid(first))
		summary_add_message_about(CLI_EXIT_FAILED, first,
					  "if this is meant as the tag, write --pin=%s", first);
	if (several && !cmdline->check)
		summary_add_message(CLI_EXIT_FAILED, "nothing has changed");
	task_client_end(client);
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
	json_decref(client->batches);
	path_mapper_free(client->mapper);
	summary_exit();
}
