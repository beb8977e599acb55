/*
 * Finds the path of a traced call, from the metadata cache and from the names in earlier events. It
 * never asks the NAS. One thread at a time may use a path_lookup.
 */
#ifndef PROXY_TRACE_PATH_LOOKUP_H
#define PROXY_TRACE_PATH_LOOKUP_H

#include <limits.h>

#include "proxy/core/trace_event.h"
#include "proxy/lib/escape.h"
#include "proxy/meta/meta.h"

#define PATH_LOOKUP_TEXT_SIZE ESCAPE_SIZE(PATH_MAX + 1 + TRACE_MAX_NAME)

/* For one lookup in the metadata cache alone, set just `meta` and `searches_left`. */
struct path_lookup {
	const struct meta *meta;
	unsigned searches_left; /* searches of a cached directory for a file's name */
	struct trace_names *names;
	struct path_cache_entry *cache; /* direct-mapped, by directory key */
	uint64_t generation;            /* older entries of `cache` are invalid */
	char path[PATH_MAX];
};

/* A directory, or an entry in one. */
struct path_location {
	const struct export *export;
	uint64_t dir;                  /* the directory's key, or 0 if unknown */
	bool is_dir;                   /* the location is `dir` itself */
	uint64_t fileid;               /* 0 if unknown */
	char name[TRACE_MAX_NAME + 1]; /* empty if unknown */
};

/* path_lookup_learn() remembers the names in events until path_lookup_clear(). */
void path_lookup_init(struct path_lookup *lookup, const struct meta *meta);
void path_lookup_clear(struct path_lookup *lookup);
void path_lookup_learn(struct path_lookup *lookup, const struct trace_event *event);

/* Invalidates the cached directory paths, and resets `searches_left`. */
void path_lookup_next_round(struct path_lookup *lookup);

/* Finds what `event` was about. Without `want_name`, it does not search for a file's name. */
void path_lookup_find(struct path_lookup *lookup, const struct trace_event *event, bool want_name,
		      struct path_location *location);
void path_location_from_name(struct path_location *location, const struct export *export,
			     const struct trace_name *name);

/* Returns the directory's mounted path, or NULL. It is valid until the next use of `lookup`. */
const char *path_lookup_dir(struct path_lookup *lookup, const struct path_location *location);

/*
 * Writes the escaped path, and returns true if all of it is known. Unknown directories are shown as
 * "...", and an unknown name as "#" and the file id.
 */
bool path_lookup_format(struct path_lookup *lookup, const struct path_location *location,
			char *text, size_t size);

#endif
