/*
 * The names under which objects have lately been seen, in bounded memory: the least recently used
 * make room. Objects go by their keys. One thread at a time.
 */
#ifndef PROXY_TRACE_SIGHTINGS_H
#define PROXY_TRACE_SIGHTINGS_H

#include <stdint.h>

#define SIGHTINGS_MAX 131072

struct sightings;

struct sighting {
	uint64_t key, directory;
	char *name;
	uint32_t export; /* its id */
	uint32_t used_at;
};

struct sightings *sightings_new(void);
void sightings_free(struct sightings *sightings);

void sightings_note(struct sightings *sightings, uint32_t export, uint64_t key, uint64_t directory,
		    const char *name);

/* Both are NULL if there is none. The result lasts until the next note. */
const struct sighting *sightings_find(struct sightings *sightings, uint32_t export, uint64_t key);
const struct sighting *sightings_find_name(struct sightings *sightings, uint32_t export,
					   uint64_t directory, const char *name);

#endif
