/*
 * Finds the path that a call was about, from the metadata cache and from the names in earlier
 * events. It never asks the NAS. One thread at a time.
 */
#ifndef PROXY_TRACE_LOCATOR_H
#define PROXY_TRACE_LOCATOR_H

#include <limits.h>

#include "proxy/config/escape.h"
#include "proxy/meta/meta.h"
#include "proxy/trace/event.h"

#define SITE_TEXT_SIZE ESCAPE_SIZE(PATH_MAX + 1 + EVENT_MAX_NAME)

/* With only `meta` and `searches` set, it goes by the metadata cache alone. */
struct locator {
	const struct meta *meta;
	unsigned searches; /* of a folder's cached names, that it may still make */
	struct sightings *sightings;
	struct recent_path *recent;
	uint64_t round;
	char path[PATH_MAX];
};

/* A directory, or something in one. */
struct site {
	const struct export *export;
	uint64_t directory;            /* its key; 0 if unknown */
	bool is_directory;             /* it is that directory itself */
	uint64_t fileid;               /* or 0 */
	char name[EVENT_MAX_NAME + 1]; /* or empty */
};

/* Has it learn from events, until it is cleared. */
void locator_init(struct locator *locator, const struct meta *meta);
void locator_clear(struct locator *locator);
void locator_learn(struct locator *locator, const struct trace_event *event);

/* Looks up directories afresh from now on, and renews the searches. */
void locator_next_round(struct locator *locator);

/* Unless `named`, no effort is spent on a file's name. */
void locator_find(struct locator *locator, const struct trace_event *event, bool named,
		  struct site *site);
void site_of_name(struct site *site, const struct export *export, const struct event_name *name);

/* The directory's path as it is mounted, until the locator's next use; or NULL. */
const char *locator_directory(struct locator *locator, const struct site *site);

/*
 * Writes the path, escaped, and returns whether all of it is known. Unknown folders are "...", and
 * an unknown name is "#" and the file id.
 */
bool locator_show(struct locator *locator, const struct site *site, char *text, size_t size);

#endif
