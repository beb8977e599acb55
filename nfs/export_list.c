#include "nfs/export_list.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"

uint32_t
zdr_export_list(ZDR *zdr, struct export_list *list)
{
	if (zdr->x_op != ZDR_DECODE)
		return zdr_bool(zdr, &(bool_t){ FALSE });
	list->entries = zdr->buf + zdr->pos;
	list->size = (uint32_t)(zdr->size - zdr->pos);
	return TRUE;
}

/* Reads the next string of an XDR list, either of exports or of one export's clients. */
static bool
next_string(ZDR *zdr, char text[WIRE_MAX_STRING + 1])
{
	bool_t more = FALSE;
	char *bytes = NULL;
	uint32_t size = 0;

	if (!zdr_bool(zdr, &more) || !more || !zdr_bytes(zdr, &bytes, &size, WIRE_MAX_STRING))
		return false;
	snprintf(text, WIRE_MAX_STRING + 1, "%.*s", (int)size, size > 0 ? bytes : "");
	return true;
}

static int
compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool
append_path(struct export_index *index, size_t *capacity, const char *path)
{
	if (index->count == *capacity) {
		char **paths = reallocarray(index->paths, 2 * *capacity + 16, sizeof(*paths));

		if (paths == NULL)
			return false;
		index->paths = paths;
		*capacity = 2 * *capacity + 16;
	}
	return (index->paths[index->count++] = strdup(path)) != NULL;
}

bool
export_index_init(struct export_index *index, const struct export_list *list)
{
	char text[WIRE_MAX_STRING + 1];
	size_t capacity = 0;
	ZDR zdr;

	*index = (struct export_index){ 0 };
	if (list->entries == NULL)
		return true;
	zdrmem_create(&zdr, list->entries, list->size, ZDR_DECODE);
	while (next_string(&zdr, text)) {
		if (path_normalize(text) && !append_path(index, &capacity, text)) {
			export_index_clear(index);
			return false;
		}
		while (next_string(&zdr, text))
			continue;
	}
	if (index->count > 0)
		qsort(index->paths, index->count, sizeof(*index->paths), compare_paths);
	return true;
}

void
export_index_clear(struct export_index *index)
{
	for (size_t i = 0; i < index->count; i++)
		free(index->paths[i]);
	free(index->paths);
	*index = (struct export_index){ 0 };
}

/* Counts the paths that sort before the first `size` bytes of `text` followed by `next`. */
static size_t
count_before(const struct export_index *index, const char *text, size_t size, unsigned char next)
{
	size_t low = 0, high = index->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const char *path = index->paths[middle];
		int order = strncmp(path, text, size);

		if (order < 0 || (order == 0 && (unsigned char)path[size] < next))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const char *
export_index_find(const struct export_index *index, const char *path)
{
	for (const char *end = path + strlen(path); end != NULL;
	     end = memrchr(path, '/', (size_t)(end - path))) {
		size_t size = (size_t)(end - path), at = count_before(index, path, size, '\0');

		if (at < count_before(index, path, size, '\1'))
			return index->paths[at];
	}
	return index->count > 0 && index->paths[0][0] == '\0' ? index->paths[0] : NULL;
}

char *const *
export_index_below(const struct export_index *index, const char *dir, size_t *count)
{
	size_t size = strlen(dir), first = count_before(index, dir, size, size > 0 ? '/' : '\1');

	*count = (size > 0 ? count_before(index, dir, size, '/' + 1) : index->count) - first;
	return *count > 0 ? index->paths + first : NULL;
}
