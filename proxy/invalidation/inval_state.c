#include "proxy/invalidation/inval_state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define FILE_NAME "invalidation.json"
#define FORMAT 1

static json_t *
print_position(struct stream_pos position)
{
	char id[STREAM_ID_SIZE], digest[2 * sizeof(position.digest) + 1];

	if (!stream_pos_is_set(position))
		return json_null();
	snprintf(digest, sizeof(digest), "%016" PRIx64, position.digest);
	return json_pack("{s:s, s:s}", "id", stream_pos_format_id(position, id), "digest", digest);
}

char *
inval_state_print(const struct inval_state *state)
{
	json_t *streams = must(json_array()), *json;
	char *text;

	for (size_t i = 0; i < state->count; i++) {
		const struct inval_saved_stream *saved = &state->streams[i];

		json_array_append_new(
			streams,
			must(json_pack("{s:I, s:s, s:o, s:o, s:b}", "export",
				       (json_int_t)saved->export_id, "cluster_name",
				       saved->cluster_name, "read", print_position(saved->read),
				       "written", print_position(saved->written), "owed",
				       saved->owes_recheck)));
	}
	json = must(json_pack("{s:i, s:b, s:o}", "format", FORMAT, "unclean", state->unclean,
			      "streams", streams));
	text = must(json_dumps(json, JSON_INDENT(2)));
	json_decref(json);
	return text;
}

static bool
parse_position(struct stream_pos *position, json_t *json)
{
	const char *id, *digest;
	char *end;

	*position = (struct stream_pos){ 0 };
	if (json_is_null(json))
		return true;
	if (json_unpack(json, "{s:s, s:s}", "id", &id, "digest", &digest) != 0)
		return false;
	position->digest = strtoull(digest, &end, 16);
	return *end == '\0' && stream_pos_parse_id(position, id);
}

static bool
parse_stream(struct inval_saved_stream *saved, json_t *json)
{
	json_t *read, *written;
	json_int_t export_id;
	const char *name;
	int owed;

	if (json_unpack(json, "{s:I, s:s, s:o, s:o, s:b}", "export", &export_id, "cluster_name",
			&name, "read", &read, "written", &written, "owed", &owed) != 0 ||
	    strlen(name) >= sizeof(saved->cluster_name))
		return false;
	*saved = (struct inval_saved_stream){ .export_id = (uint32_t)export_id,
					      .owes_recheck = owed };
	memcpy(saved->cluster_name, name, strlen(name));
	return saved->export_id == export_id && parse_position(&saved->read, read) &&
	       parse_position(&saved->written, written);
}

bool
inval_state_parse(struct inval_state *state, FILE *file)
{
	json_t *json = json_loadf(file, 0, NULL), *streams = NULL;
	json_int_t format = 0;
	int unclean = true;
	bool valid = json_unpack(json, "{s:I, s:b, s:o}", "format", &format, "unclean", &unclean,
				 "streams", &streams) == 0 &&
		     format == FORMAT && json_is_array(streams) &&
		     json_array_size(streams) <= CONFIG_MAX_EXPORTS;

	for (size_t i = 0; valid && i < json_array_size(streams); i++)
		valid = parse_stream(&state->streams[i], json_array_get(streams, i));
	state->unclean = !valid || unclean;
	state->count = state->unclean ? 0 : json_array_size(streams);
	json_decref(json);
	return valid;
}

void
inval_state_load(struct inval_state *state, const char *state_dir)
{
	const char *errmsg = NULL;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	file = fopen(path, "re");
	*state = (struct inval_state){ .unclean = file != NULL || errno != ENOENT };
	if (file != NULL) {
		errmsg = inval_state_parse(state, file) ? NULL
							: "it is damaged, or from a later release";
		fclose(file);
	} else if (state->unclean) {
		errmsg = "it cannot be opened";
	}
	if (errmsg != NULL)
		log_warning("cannot use %s: %s; all hosts will recheck their caches", ESCAPED(path),
			    errmsg);
}

void
inval_state_save(const struct inval_state *state, const char *state_dir)
{
	int dir_fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char *text = inval_state_print(state);

	if (dir_fd < 0 || !fs_replace_file(dir_fd, FILE_NAME, text, strlen(text))) {
		log_warning("cannot save %s/" FILE_NAME ": %s", ESCAPED(state_dir),
			    ERROR_TEXT(errno));
		/* An empty file needs no disk space, and counts as an unclean stop. */
		int fd = openat(dir_fd, FILE_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

		if (fd >= 0)
			close(fd);
	}
	if (dir_fd >= 0)
		close(dir_fd);
	free(text);
}

struct inval_saved_stream
inval_state_find(const struct inval_state *state, uint32_t export_id, const char *cluster_name)
{
	for (size_t i = 0; i < state->count; i++)
		if (state->streams[i].export_id == export_id &&
		    strcmp(state->streams[i].cluster_name, cluster_name) == 0)
			return state->streams[i];
	return (struct inval_saved_stream){ .export_id = export_id,
					    .owes_recheck = state->unclean };
}
