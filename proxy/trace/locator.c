#include "proxy/trace/locator.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proxy/base/memory.h"
#include "proxy/trace/sightings.h"

/* Both spare the locks of the metadata cache, which the workers need. */
#define RECENT_PATHS 256
#define SEARCHES_A_ROUND 64

struct recent_path {
	const struct export *export;
	uint64_t directory, round;
	bool known;
	char path[PATH_MAX];
};

void
locator_init(struct locator *locator, const struct meta *meta)
{
	locator->meta = meta;
	locator->sightings = sightings_new();
	locator->recent = must(calloc(RECENT_PATHS, sizeof(struct recent_path)));
}

void
locator_clear(struct locator *locator)
{
	sightings_free(locator->sightings);
	free(locator->recent);
	locator->sightings = NULL;
	locator->recent = NULL;
}

void
locator_next_round(struct locator *locator)
{
	locator->round++;
	locator->searches = SEARCHES_A_ROUND;
}

static bool
is_dot(const char *name)
{
	return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

void
locator_learn(struct locator *locator, const struct trace_event *event)
{
	const struct event_name *name = &event->name;
	uint32_t export = event->export->id;
	uint64_t key = event->key;
	struct recent_path *recent;

	if (event->status != NFS3_OK || name->directory == 0 || is_dot(name->text))
		return;
	if (event->target.directory != 0) {
		const struct sighting *moved = sightings_find_name(locator->sightings, export,
								   name->directory, name->text);

		key = moved != NULL ? moved->key : 0;
		name = &event->target;
		locator->round++;
	}
	if (key == 0)
		return;
	sightings_note(locator->sightings, export, key, name->directory, name->text);
	recent = &locator->recent[key % RECENT_PATHS];
	if (recent->directory == key && !recent->known)
		locator->round++;
}

static const struct sighting *
sighting_of(const struct locator *locator, const struct export *export, uint64_t key)
{
	return locator->sightings != NULL ? sightings_find(locator->sightings, export->id, key)
					  : NULL;
}

static bool
is_root(const struct export *export, uint64_t key)
{
	nfs_fh3 root;

	if (!export->identified)
		return false;
	root = handle_view(&export->root.handle);
	return handle_hash(&root) == key;
}

void
site_of_name(struct site *site, const struct export *export, const struct event_name *name)
{
	site->export = export;
	site->directory = name->directory;
	site->is_directory = false;
	site->fileid = 0;
	memcpy(site->name, name->text, strlen(name->text) + 1);
}

static void
find_in_cache(struct locator *locator, const struct trace_event *event, bool named,
	      struct site *site)
{
	struct meta_export *volume = meta_find_export(locator->meta, event->export);
	nfs_fh3 handle = handle_view(&event->handle);
	struct path_digest lineage;

	if (volume == NULL)
		return;
	metacache_locate(volume, &handle, &lineage, &site->directory);
	site->is_directory = site->directory == event->key;
	if (!named || site->directory == 0 || site->is_directory || locator->searches == 0)
		return;
	locator->searches--;
	if (metacache_find_name(volume, site->directory, &handle, site->name, sizeof(site->name)) &&
	    locator->sightings != NULL)
		sightings_note(locator->sightings, event->export->id, event->key, site->directory,
			       site->name);
}

void
locator_find(struct locator *locator, const struct trace_event *event, bool named,
	     struct site *site)
{
	const struct sighting *seen;

	site->export = event->export;
	site->directory = 0;
	site->is_directory = false;
	site->name[0] = '\0';
	if (event->name.directory != 0) {
		site_of_name(site, event->export, &event->name);
	} else if (event->is_directory) {
		site->directory = event->key;
		site->is_directory = true;
	} else if ((seen = sighting_of(locator, event->export, event->key)) != NULL) {
		site->directory = seen->directory;
		memcpy(site->name, seen->name, strlen(seen->name) + 1);
	} else {
		find_in_cache(locator, event, named, site);
	}
	site->fileid = event->fileid;
}

/*
 * Goes up by the names seen, to the root or a directory that the cache knows. If those names lead
 * in a circle, it ends once `below` is full.
 */
static bool
build_path(const struct locator *locator, const struct export *export, uint64_t key,
	   char path[PATH_MAX])
{
	struct meta_export *volume = meta_find_export(locator->meta, export);
	char above[PATH_MAX], below[PATH_MAX], *start = below + sizeof(below) - 1;
	const char *top = export->config->name;

	*start = '\0';
	while (volume == NULL || !metacache_dir_path(volume, key, above, sizeof(above))) {
		const struct sighting *seen;
		size_t size;

		above[0] = '\0';
		if (is_root(export, key))
			break;
		if ((seen = sighting_of(locator, export, key)) == NULL ||
		    (size = strlen(seen->name)) >= (size_t)(start - below))
			return false;
		start -= size;
		memcpy(start, seen->name, size);
		*--start = '/';
		key = seen->directory;
	}
	if (strcmp(top, "/") == 0 && (above[0] != '\0' || *start != '\0'))
		top = "";
	return snprintf(path, PATH_MAX, "%s%s%s", top, above, start) < PATH_MAX;
}

const char *
locator_directory(struct locator *locator, const struct site *site)
{
	struct recent_path *recent;

	if (site->directory == 0)
		return NULL;
	if (locator->recent == NULL)
		return build_path(locator, site->export, site->directory, locator->path)
			       ? locator->path
			       : NULL;
	recent = &locator->recent[site->directory % RECENT_PATHS];
	if (recent->export != site->export || recent->directory != site->directory ||
	    recent->round != locator->round) {
		recent->export = site->export;
		recent->directory = site->directory;
		recent->round = locator->round;
		recent->known = build_path(locator, site->export, site->directory, recent->path);
	}
	return recent->known ? recent->path : NULL;
}

bool
locator_show(struct locator *locator, const struct site *site, char *text, size_t size)
{
	const char *directory = locator_directory(locator, site);
	const char *top = directory != NULL ? directory : site->export->config->name;
	const char *gap = directory != NULL ? "" : "/...";
	char path[PATH_MAX + sizeof("/.../") + EVENT_MAX_NAME];

	if (directory != NULL && site->is_directory) {
		escape_string(text, size, directory);
		return true;
	}
	if (strcmp(top, "/") == 0)
		top = "";
	if (site->name[0] != '\0')
		snprintf(path, sizeof(path), "%s%s/%s", top, gap, site->name);
	else if (site->fileid != 0)
		snprintf(path, sizeof(path), "%s%s/#%" PRIu64, top, gap, site->fileid);
	else
		snprintf(path, sizeof(path), "%s%s/#?", top, gap);
	escape_string(text, size, path);
	return directory != NULL && site->name[0] != '\0';
}
