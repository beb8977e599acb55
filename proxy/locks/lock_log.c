#include "proxy/locks/lock_log.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/shm_file.h"
#include "proxy/lib/state_file.h"
#include "proxy/lib/workqueue.h"
#include "proxy/locks/nlm_host.h"

#define FILE_NAME "locks.jsonl"
#define FORMAT 1

/* The file is compacted when it reaches twice its size after the last compaction, plus this. */
#define REWRITE_SLACK ((size_t)1 << 20)

/* After a failed write, the file is rewritten at this interval until that works. */
#define SAVE_RETRY_INTERVAL (5 * SECOND)

/* The lines that go into one write, and the owners that wait for it. */
struct lock_log_batch {
	struct lock_log *log;
	struct evbuffer *text;
	bool sync, rewrite;
	STAILQ_HEAD(, lock_owner) waiters;
	int error;
};

struct lock_log {
	const struct lock_table *table;
	const char *state_dir;
	char path[PATH_MAX];
	struct workqueue *workqueue;
	int fd; /* used by the workqueue's thread */

	struct lock_log_batch *pending; /* collects lines while another batch is being written */
	bool writing, closing;
	size_t bytes_until_rewrite;
	int error; /* the errno of the last write, or 0 */
	int64_t retried_at;
};

static void
encode_range(json_t *list, struct lock_range range)
{
	json_array_append_new(
		list, must(json_pack("[I, I, b]", (json_int_t)range.first, (json_int_t)range.last,
				     range.mode == RANGE_EXCLUSIVE)));
}

static json_t *
encode_caller(const struct credential *caller)
{
	char machine[ESCAPE_SIZE(CREDENTIAL_MAX_MACHINE)];
	json_t *groups;

	if (caller->anonymous)
		return json_null();
	groups = must(json_array());
	for (uint32_t i = 0; i < caller->group_count; i++)
		json_array_append_new(groups, json_integer(caller->groups[i]));
	return json_pack("{s:I, s:I, s:o, s:s}", "uid", (json_int_t)caller->uid, "gid",
			 (json_int_t)caller->gid, "groups", groups, "machine",
			 escape_string(machine, sizeof(machine), caller->machine));
}

static json_t *
encode_kernel_owner(const struct lock_owner *owner)
{
	if (owner->orphan)
		return json_null();
	return json_pack("{s:I, s:I, s:b}", "svid", (json_int_t)owner->kernel_owner.svid, "digest",
			 (json_int_t)owner->kernel_owner.digest, "ipv6", owner->kernel_owner.ipv6);
}

static void
encode_owner(const struct lock_owner *owner, struct evbuffer *out)
{
	const struct endpoints *endpoints = &owner->host->endpoints;
	char handle[HANDLE_TEXT_SIZE], nas_handle[HANDLE_TEXT_SIZE], local[ADDRESS_TEXT_SIZE],
		server[ADDRESS_TEXT_SIZE], *text;
	json_t *held = must(json_array()), *blocked = must(json_array()), *json;
	const struct lock_request *waiter;

	for (size_t i = 0; i < owner->held.count; i++)
		encode_range(held, owner->held.ranges[i]);
	TAILQ_FOREACH(waiter, &owner->blocked, entry)
		encode_range(blocked, waiter->range);
	/* clang-format off */
	json = must(json_pack("{s:I, s:I, s:s, s:s, s:s, s:s, s:i, s:o, s:o, s:o, s:o}",
			      "svid", (json_int_t)owner->svid,
			      "export", (json_int_t)owner->file->export_id,
			      "handle", handle_format(&owner->file->handle, handle),
			      "nas_handle", handle_format(&owner->file->nas_handle, nas_handle),
			      "local", address_format(&endpoints->local, local),
			      "server", address_format(&endpoints->server, server),
			      "state", (int)owner->nsm_state,
			      "caller", encode_caller(&owner->caller),
			      "owner", encode_kernel_owner(owner),
			      "held", held,
			      "waits", blocked));
	/* clang-format on */
	text = must(json_dumps(json, JSON_COMPACT));
	evbuffer_add_printf(out, "%s\n", text);
	free(text);
	json_decref(json);
}

static void
encode_table(const struct lock_table *table, struct evbuffer *out)
{
	const struct lock_owner *owner;

	evbuffer_add_printf(out, "{\"format\":%d,\"boot\":\"%016" PRIx64 "\"}\n", FORMAT,
			    shm_file_boot_id());
	TAILQ_FOREACH(owner, &table->owners, entry)
		if (owner->logged)
			encode_owner(owner, out);
}

static bool
rewrite_file(struct lock_log *log, struct evbuffer *text)
{
	if (log->fd >= 0)
		close(log->fd);
	log->fd = -1;
	evbuffer_add(text, "", 1); /* terminates the string */
	if (state_file_write(log->state_dir, FILE_NAME, must(evbuffer_pullup(text, -1))))
		log->fd = open(log->path, O_WRONLY | O_APPEND | O_CLOEXEC);
	return log->fd >= 0;
}

static bool
append_to_file(int fd, struct evbuffer *text, bool sync)
{
	while (evbuffer_get_length(text) > 0)
		if (evbuffer_write(text, fd) < 0)
			return false;
	return !sync || fdatasync(fd) == 0;
}

/* Runs on the workqueue's thread. */
static void
write_batch(void *argument)
{
	struct lock_log_batch *batch = argument;
	struct lock_log *log = batch->log;

	if (batch->rewrite ? !rewrite_file(log, batch->text)
			   : !append_to_file(log->fd, batch->text, batch->sync))
		batch->error = errno;
}

static void
complete_batch(struct lock_log_batch *batch)
{
	struct lock_owner *owner;

	STAILQ_FOREACH(owner, &batch->waiters, log_entry)
	{
		owner->activity = OWNER_IDLE;
		lock_owner_schedule(owner);
	}
	evbuffer_free(batch->text);
	free(batch);
}

static void start_write(struct lock_log *log);

static void
on_written(void *argument)
{
	struct lock_log_batch *batch = argument;
	struct lock_log *log = batch->log;

	log->error = batch->error;
	if (batch->error != 0) {
		log_ratelimited("cannot save %s/%s: %s; locks will not outlast a restart",
				ESCAPED(log->state_dir), FILE_NAME, ERROR_TEXT(batch->error));
		log->bytes_until_rewrite = 0;
	}
	complete_batch(batch);
	log->writing = false;
	start_write(log);
}

static void
start_write(struct lock_log *log)
{
	struct lock_log_batch *batch = log->pending;
	size_t size;

	if (batch == NULL || log->writing || log->closing)
		return;
	size = evbuffer_get_length(batch->text);
	batch->rewrite = size >= log->bytes_until_rewrite;
	if (batch->rewrite) {
		evbuffer_drain(batch->text, size);
		encode_table(log->table, batch->text);
		log->bytes_until_rewrite = evbuffer_get_length(batch->text) + REWRITE_SLACK;
	} else {
		log->bytes_until_rewrite -= size;
	}
	log->pending = NULL;
	log->writing = true;
	workqueue_add(log->workqueue, write_batch, on_written, batch);
}

static struct lock_log_batch *
pending_batch(struct lock_log *log)
{
	if (log->pending == NULL) {
		log->pending = NEW(struct lock_log_batch);
		log->pending->log = log;
		log->pending->text = must(evbuffer_new());
		STAILQ_INIT(&log->pending->waiters);
	}
	return log->pending;
}

void
lock_log_save(struct lock_owner *owner)
{
	struct lock_log_batch *batch = pending_batch(owner->table->log);

	encode_owner(owner, batch->text);
	batch->sync |= !owner->synced;
	STAILQ_INSERT_TAIL(&batch->waiters, owner, log_entry);
	owner->logged = owner->synced = true;
	owner->dirty = false;
	owner->activity = OWNER_SAVING;
	start_write(batch->log);
}

void
lock_log_remove(struct lock_owner *owner)
{
	struct lock_log *log = owner->table->log;

	if (!owner->logged)
		return;
	owner->logged = false;
	evbuffer_add_printf(pending_batch(log)->text, "{\"svid\":%" PRIu32 "}\n", owner->svid);
	start_write(log);
}

static bool
parse_range(struct lock_range *range, json_t *json)
{
	json_int_t first, last;
	int exclusive;

	if (json_unpack(json, "[I, I, b]", &first, &last, &exclusive) != 0 || first < 0 ||
	    last < first)
		return false;
	*range = (struct lock_range){ (uint64_t)first, (uint64_t)last,
				      exclusive ? RANGE_EXCLUSIVE : RANGE_SHARED };
	return true;
}

static bool
parse_caller(struct credential *caller, json_t *json)
{
	json_int_t uid, gid;
	const char *machine;
	json_t *groups;

	*caller = (struct credential){ .anonymous = json_is_null(json) };
	if (caller->anonymous)
		return true;
	if (json_unpack(json, "{s:I, s:I, s:o, s:s}", "uid", &uid, "gid", &gid, "groups", &groups,
			"machine", &machine) != 0 ||
	    json_array_size(groups) > CREDENTIAL_MAX_GROUPS)
		return false;
	caller->uid = (uint32_t)uid;
	caller->gid = (uint32_t)gid;
	for (; caller->group_count < json_array_size(groups); caller->group_count++)
		caller->groups[caller->group_count] =
			(uint32_t)json_integer_value(json_array_get(groups, caller->group_count));
	return escape_undo(caller->machine, sizeof(caller->machine), machine);
}

static bool
parse_kernel_owner(struct kernel_owner *kernel_owner, json_t *json)
{
	json_int_t svid, digest;
	int ipv6;

	if (json_unpack(json, "{s:I, s:I, s:b}", "svid", &svid, "digest", &digest, "ipv6", &ipv6) !=
	    0)
		return false;
	*kernel_owner = (struct kernel_owner){ (uint32_t)svid, (uint32_t)digest, ipv6 != 0 };
	return true;
}

static void
restore_ranges(struct lock_owner *owner, json_t *held, json_t *blocked)
{
	struct lock_request waiter = { .proc = PROC_NLM_LOCK,
				       .blocking = true,
				       .nsm_state = owner->nsm_state,
				       .caller = owner->caller };
	struct lock_range range;
	json_t *json;
	size_t i;

	json_array_foreach(held, i, json)
		if (parse_range(&range, json))
			range_set_add(&owner->held, range);
	json_array_foreach(blocked, i, json)
		if (parse_range(&waiter.range, json))
			lock_request_set_blocked(lock_request_add(owner, &waiter));
}

/*
 * Creates the owner that one line describes. Its locks are checked against the NAS, and the rest of
 * the file is unlocked there. Returns false if the line is invalid or the table is full.
 */
static bool
restore_owner(struct lock_table *table, json_t *json, bool same_boot)
{
	const char *handle, *nas_handle, *local, *server;
	json_t *caller_json, *owner_json, *held, *blocked;
	struct locked_file file = { 0 };
	struct endpoints endpoints;
	struct credential caller;
	struct lock_owner *owner;
	struct kernel_owner kernel_owner;
	json_int_t svid, export;
	int state;

	if (json_unpack(json, "{s:I, s:I, s:s, s:s, s:s, s:s, s:i, s:o, s:o, s:o, s:o}", "svid",
			&svid, "export", &export, "handle", &handle, "nas_handle", &nas_handle,
			"local", &local, "server", &server, "state", &state, "caller", &caller_json,
			"owner", &owner_json, "held", &held, "waits", &blocked) != 0 ||
	    !handle_parse(&file.handle, handle) || !handle_parse(&file.nas_handle, nas_handle) ||
	    !address_parse(&endpoints.local, local) || !address_parse(&endpoints.server, server) ||
	    !parse_caller(&caller, caller_json))
		return false;
	file.export_id = (uint32_t) export;
	owner = lock_owner_new(
		table, lock_table_get_file(table, &file),
		same_boot && parse_kernel_owner(&kernel_owner, owner_json) ? &kernel_owner : NULL);
	if (owner == NULL)
		return false;
	lock_owner_set_host(owner, nlm_host_get(table, file.export_id, &endpoints));
	lock_owner_restore_svid(owner, (uint32_t)svid);
	owner->nsm_state = state;
	owner->caller = caller;
	owner->logged = owner->synced = true;
	if (!owner->orphan)
		restore_ranges(owner, held, blocked);
	lock_owner_set_active(owner, owner->held.count > 0);
	lock_owner_mark_uncertain(owner, WHOLE_FILE);
	lock_owner_schedule(owner);
	return true;
}

/*
 * Returns an object with the last line of each svid that has not been removed. A final line without
 * a newline was cut off by a crash, and is ignored.
 */
static json_t *
read_lines(FILE *file, size_t *damaged)
{
	json_t *latest = must(json_object());
	char *line = NULL, key[sizeof("-9223372036854775808")];
	size_t capacity = 0;
	ssize_t size;

	while ((size = getline(&line, &capacity, file)) > 0 && line[size - 1] == '\n') {
		json_t *json = json_loadb(line, (size_t)size, 0, NULL);
		const json_t *svid = json_object_get(json, "svid");

		snprintf(key, sizeof(key), "%lld", json_integer_value(svid));
		if (!json_is_integer(svid))
			++*damaged;
		else if (json_object_size(json) == 1)
			json_object_del(latest, key);
		else
			json_object_set(latest, key, json);
		json_decref(json);
	}
	free(line);
	return latest;
}

static const char *
read_header(FILE *file, uint64_t *boot)
{
	char line[256];
	json_t *json = fgets(line, sizeof(line), file) != NULL ? json_loads(line, 0, NULL) : NULL;
	const char *text = json_string_value(json_object_get(json, "boot"));
	const char *error = json != NULL ? state_file_check_format(json, FORMAT) : NULL;

	if (text != NULL)
		*boot = strtoull(text, NULL, 16);
	else if (error == NULL)
		error = "it is damaged";
	json_decref(json);
	return error;
}

const char *
lock_log_read(struct lock_table *table, FILE *file, uint64_t boot)
{
	uint64_t file_boot;
	const char *error = read_header(file, &file_boot), *key;
	size_t damaged = 0;
	json_t *latest, *json;

	if (error != NULL)
		return error;
	latest = read_lines(file, &damaged);
	json_object_foreach(latest, key, json)
		damaged += !restore_owner(table, json, file_boot == boot);
	json_decref(latest);
	if (file_boot != boot && table->owner_count > 0)
		log_info("releasing the locks from before this host restarted: %u",
			 table->owner_count);
	/* Damage is expected after a power loss, in lines that were not synced. */
	if (file_boot == boot && damaged > 0)
		log_error("damaged lines in " FILE_NAME ": %zu; the NAS may keep their locks",
			  damaged);
	return ferror(file) ? "it cannot be read" : NULL;
}

bool
lock_log_open(struct lock_table *table, const char *state_dir)
{
	struct lock_log *log = NEW(struct lock_log);
	const char *error = NULL;
	FILE *file;

	table->log = log;
	*log = (struct lock_log){ .table = table,
				  .state_dir = state_dir,
				  .workqueue = workqueue_new(table->base, "locks"),
				  .fd = -1 };
	snprintf(log->path, sizeof(log->path), "%s/" FILE_NAME, state_dir);
	if ((file = fopen(log->path, "re")) != NULL) {
		error = lock_log_read(table, file, shm_file_boot_id());
		fclose(file);
	} else if (errno != ENOENT) {
		error = "it cannot be opened";
	}
	if (error != NULL)
		log_error("cannot use %s: %s; if you remove it, clear this host's locks on the NAS",
			  ESCAPED(log->path), error);
	return error == NULL;
}

void
lock_log_tick(struct lock_log *log, int64_t now)
{
	if (log->error == 0 || now - log->retried_at < SAVE_RETRY_INTERVAL)
		return;
	log->retried_at = now;
	log->bytes_until_rewrite = 0;
	pending_batch(log);
	start_write(log);
}

int
lock_log_error(const struct lock_log *log)
{
	return log->error;
}

/* A pending batch is discarded, as it would be by a kill. Nobody has been told that it is saved. */
bool
lock_log_close(struct lock_log *log)
{
	log->closing = true;
	if (!workqueue_free(log->workqueue))
		return false;
	if (log->pending != NULL)
		complete_batch(log->pending);
	if (log->fd >= 0)
		close(log->fd);
	free(log);
	return true;
}
