#include "proxy/trace/sightings.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/base/memory.h"

#define WAYS 8

struct sightings {
	struct sighting rows[SIGHTINGS_MAX];
	uint32_t by_name[SIGHTINGS_MAX]; /* rows, which may have changed since */
	uint32_t clock;
};

struct sightings *
sightings_new(void)
{
	return NEW(struct sightings);
}

void
sightings_free(struct sightings *sightings)
{
	for (size_t i = 0; i < SIGHTINGS_MAX; i++)
		free(sightings->rows[i].name);
	free(sightings);
}

static bool
is_of(const struct sighting *row, uint32_t export, uint64_t key)
{
	return row->name != NULL && row->key == key && row->export == export;
}

static bool
is_at(const struct sighting *row, uint64_t directory, const char *name)
{
	return row->name != NULL && row->directory == directory && strcmp(row->name, name) == 0;
}

/* The object's row, or else the one that it would take. */
static struct sighting *
row_for(struct sightings *sightings, uint32_t export, uint64_t key)
{
	struct sighting *set = &sightings->rows[key % (SIGHTINGS_MAX / WAYS) * WAYS], *oldest = set;

	for (struct sighting *row = set; row < set + WAYS; row++) {
		if (row->name == NULL || is_of(row, export, key))
			return row;
		if (sightings->clock - row->used_at > sightings->clock - oldest->used_at)
			oldest = row;
	}
	return oldest;
}

static uint32_t *
name_slot(struct sightings *sightings, uint64_t directory, const char *name)
{
	return &sightings->by_name[XXH3_64bits_withSeed(name, strlen(name), directory) %
				   SIGHTINGS_MAX];
}

void
sightings_note(struct sightings *sightings, uint32_t export, uint64_t key, uint64_t directory,
	       const char *name)
{
	struct sighting *row = row_for(sightings, export, key);
	char *text = row->name;

	if (!is_at(row, directory, name)) {
		text = must(strdup(name));
		free(row->name);
	}
	*row = (struct sighting){ key, directory, text, export, ++sightings->clock };
	*name_slot(sightings, directory, text) = (uint32_t)(row - sightings->rows);
}

const struct sighting *
sightings_find(struct sightings *sightings, uint32_t export, uint64_t key)
{
	struct sighting *row = row_for(sightings, export, key);

	if (!is_of(row, export, key))
		return NULL;
	row->used_at = sightings->clock;
	return row;
}

const struct sighting *
sightings_find_name(struct sightings *sightings, uint32_t export, uint64_t directory,
		    const char *name)
{
	const struct sighting *row = &sightings->rows[*name_slot(sightings, directory, name)];

	return row->export == export && is_at(row, directory, name) ? row : NULL;
}
