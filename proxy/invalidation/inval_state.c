#include "proxy/invalidation/inval_state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/state_file.h"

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

static json_t *
print_stream(const struct inval_saved_stream *saved)
{
	json_t *json = must(
		json_pack("{s:I, s:s, s:o, s:o, s:b}", "export", (json_int_t)saved->export_id,
			  "cluster_name", saved->cluster_name, "read", print_position(saved->read),
			  "written", print_position(saved->written), "owed", saved->owes_recheck));

	if (!ctime_range_is_empty(saved->unchecked))
		json_object_set_new(json, "unchecked",
				    must(json_pack("[I, I]", (json_int_t)saved->unchecked.first,
						   (json_int_t)saved->unchecked.end)));
	return json;
}

static char *
print_state(const struct inval_state *state)
{
	json_t *streams = must(json_array());

	for (size_t i = 0; i < state->count; i++)
		json_array_append_new(streams, print_stream(&state->streams[i]));
	return state_file_encode(
		FORMAT,
		must(json_pack("{s:b, s:o}", "unclean", state->unclean, "streams", streams)), 2);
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
	json_int_t export_id, first = 0, end = 0;
	const char *name;
	int owed;

	if (json_unpack(json, "{s:I, s:s, s:o, s:o, s:b, s?[I, I]}", "export", &export_id,
			"cluster_name", &name, "read", &read, "written", &written, "owed", &owed,
			"unchecked", &first, &end) != 0 ||
	    strlen(name) >= sizeof(saved->cluster_name))
		return false;
	*saved = (struct inval_saved_stream){ .export_id = (uint32_t)export_id,
					      .unchecked = { first, end },
					      .owes_recheck = owed };
	memcpy(saved->cluster_name, name, strlen(name));
	return saved->export_id == export_id && parse_position(&saved->read, read) &&
	       parse_position(&saved->written, written);
}

static const char *
parse_state(void *context, json_t *json)
{
	struct inval_state *state = context;
	json_t *streams;
	int unclean;

	if (json_unpack(json, "{s:b, s:o}", "unclean", &unclean, "streams", &streams) != 0 ||
	    !json_is_array(streams) || json_array_size(streams) > CONFIG_MAX_EXPORTS)
		return "it is damaged";
	for (size_t i = 0; i < json_array_size(streams); i++)
		if (!parse_stream(&state->streams[i], json_array_get(streams, i)))
			return "a stream in it is not valid";
	state->unclean = unclean;
	state->count = unclean ? 0 : json_array_size(streams);
	return NULL;
}

void
inval_state_load(struct inval_state *state, const char *state_dir)
{
	static const struct state_file_type type = {
		.format = FORMAT,
		.parse = parse_state,
		.policy = STATE_FILE_WARN,
		.consequence = "all hosts will recheck their caches",
	};

	*state = (struct inval_state){ 0 };
	if (state_file_load(state_dir, FILE_NAME, &type, state) == STATE_FILE_UNUSABLE)
		state->unclean = true;
}

void
inval_state_save(const struct inval_state *state, const char *state_dir)
{
	char *text = print_state(state), path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	if (!state_file_write(state_dir, FILE_NAME, text)) {
		log_warning("cannot save %s: %s", ESCAPED(path), ERROR_TEXT(errno));
		/* An empty file needs no disk space, and counts as an unclean stop. */
		int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

		if (fd >= 0)
			close(fd);
	}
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
