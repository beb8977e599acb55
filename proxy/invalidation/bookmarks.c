#include "proxy/invalidation/bookmarks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/state/file.h"

#define FILE_NAME "invalidation.json"
#define FORMAT 1

static json_t *
print_position(struct position position)
{
	char id[POSITION_ID_SIZE], digest[2 * sizeof(position.digest) + 1];

	if (!position_is_set(position))
		return json_null();
	snprintf(digest, sizeof(digest), "%016" PRIx64, position.digest);
	return json_pack("{s:s, s:s}", "id", position_format_id(position, id), "digest", digest);
}

char *
bookmarks_print(const struct bookmarks *bookmarks)
{
	json_t *streams = must(json_array()), *json;
	char *text;

	for (size_t i = 0; i < bookmarks->count; i++) {
		const struct bookmark *item = &bookmarks->items[i];

		json_array_append_new(
			streams,
			must(json_pack("{s:I, s:s, s:o, s:o, s:b}", "export",
				       (json_int_t)item->export, "cluster_name", item->cluster_name,
				       "read", print_position(item->read), "written",
				       print_position(item->written), "owed", item->owed)));
	}
	json = must(json_pack("{s:i, s:b, s:o}", "format", FORMAT, "unclean", bookmarks->unclean,
			      "streams", streams));
	text = must(json_dumps(json, JSON_INDENT(2)));
	json_decref(json);
	return text;
}

static bool
parse_position(struct position *position, json_t *json)
{
	const char *id, *digest;
	char *end;

	*position = (struct position){ 0 };
	if (json_is_null(json))
		return true;
	if (json_unpack(json, "{s:s, s:s}", "id", &id, "digest", &digest) != 0)
		return false;
	position->digest = strtoull(digest, &end, 16);
	return *end == '\0' && position_parse_id(position, id);
}

static bool
parse_bookmark(struct bookmark *item, json_t *json)
{
	json_t *read, *written;
	json_int_t export;
	const char *name;
	int owed;

	if (json_unpack(json, "{s:I, s:s, s:o, s:o, s:b}", "export", &export, "cluster_name", &name,
			"read", &read, "written", &written, "owed", &owed) != 0 ||
	    strlen(name) >= sizeof(item->cluster_name))
		return false;
	*item = (struct bookmark){ .export = (uint32_t) export, .owed = owed };
	memcpy(item->cluster_name, name, strlen(name));
	return item->export == export && parse_position(&item->read, read) &&
	       parse_position(&item->written, written);
}

bool
bookmarks_parse(struct bookmarks *bookmarks, FILE *file)
{
	json_t *json = json_loadf(file, 0, NULL), *streams = NULL;
	json_int_t format = 0;
	int unclean = true;
	bool sound = json_unpack(json, "{s:I, s:b, s:o}", "format", &format, "unclean", &unclean,
				 "streams", &streams) == 0 &&
		     format == FORMAT && json_is_array(streams) &&
		     json_array_size(streams) <= CONFIG_MAX_EXPORTS;

	for (size_t i = 0; sound && i < json_array_size(streams); i++)
		sound = parse_bookmark(&bookmarks->items[i], json_array_get(streams, i));
	bookmarks->unclean = !sound || unclean;
	bookmarks->count = bookmarks->unclean ? 0 : json_array_size(streams);
	json_decref(json);
	return sound;
}

void
bookmarks_load(struct bookmarks *bookmarks, const char *state_dir)
{
	const char *fault = NULL;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	file = fopen(path, "re");
	*bookmarks = (struct bookmarks){ .unclean = file != NULL || errno != ENOENT };
	if (file != NULL) {
		fault = bookmarks_parse(bookmarks, file) ? NULL
							 : "it is damaged, or of a later release";
		fclose(file);
	} else if (bookmarks->unclean) {
		fault = "it cannot be opened";
	}
	if (fault != NULL)
		log_warning("cannot use %s: %s; all hosts will check everything again",
			    ESCAPED(path), fault);
}

void
bookmarks_save(const struct bookmarks *bookmarks, const char *state_dir)
{
	int folder = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char *text = bookmarks_print(bookmarks);

	if (folder < 0 || !fs_replace_file(folder, FILE_NAME, text, strlen(text))) {
		log_warning("cannot save %s/" FILE_NAME ": %s", ESCAPED(state_dir),
			    ERROR_TEXT(errno));
		/* An empty file needs no room, and counts as an unclean stop. */
		int fd = openat(folder, FILE_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

		if (fd >= 0)
			close(fd);
	}
	if (folder >= 0)
		close(folder);
	free(text);
}

struct bookmark
bookmarks_find(const struct bookmarks *bookmarks, uint32_t export, const char *cluster_name)
{
	for (size_t i = 0; i < bookmarks->count; i++)
		if (bookmarks->items[i].export == export &&
		    strcmp(bookmarks->items[i].cluster_name, cluster_name) == 0)
			return bookmarks->items[i];
	return (struct bookmark){ .export = export, .owed = bookmarks->unclean };
}
