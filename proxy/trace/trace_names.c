#include "proxy/trace/trace_names.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/lib/memory.h"

#define WAYS 8

struct trace_names {
	struct trace_names_entry rows[TRACE_NAMES_MAX];
	uint32_t by_name[TRACE_NAMES_MAX]; /* indexes into `rows`; may be stale */
	uint32_t clock;
};

struct trace_names *
trace_names_new(void)
{
	return NEW(struct trace_names);
}

void
trace_names_free(struct trace_names *names)
{
	for (size_t i = 0; i < TRACE_NAMES_MAX; i++)
		free(names->rows[i].name);
	free(names);
}

static bool
has_key(const struct trace_names_entry *row, uint32_t export_id, uint64_t key)
{
	return row->name != NULL && row->key == key && row->export_id == export_id;
}

static bool
has_name(const struct trace_names_entry *row, uint64_t dir, const char *name)
{
	return row->name != NULL && row->dir == dir && strcmp(row->name, name) == 0;
}

/* Returns the object's row, or else the row that it would replace. */
static struct trace_names_entry *
find_or_oldest(struct trace_names *names, uint32_t export_id, uint64_t key)
{
	struct trace_names_entry *set = &names->rows[key % (TRACE_NAMES_MAX / WAYS) * WAYS],
				 *oldest = set;

	for (struct trace_names_entry *row = set; row < set + WAYS; row++) {
		if (row->name == NULL || has_key(row, export_id, key))
			return row;
		if (names->clock - row->used_at > names->clock - oldest->used_at)
			oldest = row;
	}
	return oldest;
}

static uint32_t *
name_index(struct trace_names *names, uint64_t dir, const char *name)
{
	return &names->by_name[XXH3_64bits_withSeed(name, strlen(name), dir) % TRACE_NAMES_MAX];
}

void
trace_names_add(struct trace_names *names, uint32_t export_id, uint64_t key, uint64_t dir,
		const char *name)
{
	struct trace_names_entry *row = find_or_oldest(names, export_id, key);
	char *text = row->name;

	if (!has_name(row, dir, name)) {
		text = must(strdup(name));
		free(row->name);
	}
	*row = (struct trace_names_entry){ key, dir, text, export_id, ++names->clock };
	*name_index(names, dir, text) = (uint32_t)(row - names->rows);
}

const struct trace_names_entry *
trace_names_find(struct trace_names *names, uint32_t export_id, uint64_t key)
{
	struct trace_names_entry *row = find_or_oldest(names, export_id, key);

	if (!has_key(row, export_id, key))
		return NULL;
	row->used_at = names->clock;
	return row;
}

const struct trace_names_entry *
trace_names_find_by_name(struct trace_names *names, uint32_t export_id, uint64_t dir,
			 const char *name)
{
	const struct trace_names_entry *row = &names->rows[*name_index(names, dir, name)];

	return row->export_id == export_id && has_name(row, dir, name) ? row : NULL;
}
