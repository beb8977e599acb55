/*
 * Finds the path that a call was about, from the metadata cache and from the names in earlier
 * events. It never asks the NAS. One thread at a time.
 */
#ifndef PROXY_TRACE_PATH_LOOKUP_H
#define PROXY_TRACE_PATH_LOOKUP_H

#include <limits.h>

#include "proxy/core/trace_event.h"
#include "proxy/lib/escape.h"
#include "proxy/meta/meta.h"

#define PATH_LOOKUP_TEXT_SIZE ESCAPE_SIZE(PATH_MAX + 1 + TRACE_MAX_NAME)

/* With only `meta` and `searches` set, it goes by the metadata cache alone. */
struct path_lookup {
	const struct meta *meta;
	unsigned searches_left; /* of a folder's cached names, that it may still make */
	struct trace_names *names;
	struct path_cache_entry *cache;
	uint64_t generation;
	char path[PATH_MAX];
};

/* A directory, or something in one. */
struct path_location {
	const struct export *export;
	uint64_t dir;                  /* its key; 0 if unknown */
	bool is_dir;                   /* it is that directory itself */
	uint64_t fileid;               /* or 0 */
	char name[TRACE_MAX_NAME + 1]; /* or empty */
};

/* Has it learn from events, until it is cleared. */
void path_lookup_init(struct path_lookup *lookup, const struct meta *meta);
void path_lookup_clear(struct path_lookup *lookup);
void path_lookup_learn(struct path_lookup *lookup, const struct trace_event *event);

/* Looks up directories afresh from now on, and renews the searches. */
void path_lookup_next_round(struct path_lookup *lookup);

/* Unless `named`, no effort is spent on a file's name. */
void path_lookup_find(struct path_lookup *lookup, const struct trace_event *event, bool want_name,
		      struct path_location *location);
void path_location_from_name(struct path_location *location, const struct export *export,
			     const struct trace_name *name);

/* The directory's path as it is mounted, until the locator's next use; or NULL. */
const char *path_lookup_dir(struct path_lookup *lookup, const struct path_location *location);

/*
 * Writes the path, escaped, and returns whether all of it is known. Unknown folders are "...", and
 * an unknown name is "#" and the file id.
 */
bool path_lookup_format(struct path_lookup *lookup, const struct path_location *location,
			char *text, size_t size);

#endif
