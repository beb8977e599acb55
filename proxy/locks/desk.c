#include "proxy/locks/desk.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/locks/asker.h"
#include "proxy/meta/meta.h"
#include "proxy/router/fences.h"

/* For the sake of its times. */
#define FILE_MEMORY SECOND

/* Linux's nfsd tells our owners from those of this host's direct mounts by their svid alone. */
#define SVID_FLOOR 0x40000000U

const struct export *
desk_export(const struct desk *desk, uint32_t id)
{
	for (size_t i = 0; i < desk->service->config->export_count; i++)
		if (desk->service->exports[i].id == id)
			return &desk->service->exports[i];
	return NULL;
}

const char *
desk_export_name(const struct desk *desk, uint32_t id)
{
	const struct export *export = desk_export(desk, id);

	return export != NULL ? export->config->name : "a former export";
}

bool
desk_file_is_fenced(const struct desk *desk, const struct locked_file *file, int64_t now)
{
	const struct export *export = desk_export(desk, file->export);
	nfs_fh3 handle = handle_view(&file->nas_handle);

	return export != NULL && export->fences != NULL &&
	       fences_cover_file(export->fences, &handle, now);
}

struct meta_export *
desk_volume(const struct desk *desk, const struct locked_file *file)
{
	const struct export *export = desk_export(desk, file->export);

	return export != NULL ? meta_find_export(desk->service->meta, export) : NULL;
}

static int
compare_files(const void *first, const void *second)
{
	const struct handle *a = &((const struct locked_file *)first)->handle;
	const struct handle *b = &((const struct locked_file *)second)->handle;

	return a->size != b->size ? a->size - b->size : memcmp(a->data, b->data, a->size);
}

struct locked_file *
desk_file(struct desk *desk, const struct locked_file *make)
{
	struct locked_file **found = tfind(make, &desk->files, compare_files), *file;

	if (found != NULL)
		return *found;
	file = NEW(struct locked_file);
	*file = *make;
	must(tsearch(file, &desk->files, compare_files));
	TAILQ_INSERT_TAIL(&desk->idle_files, file, in_idle);
	return file;
}

bool
desk_knows(const struct desk *desk, const struct locked_file *file)
{
	return tfind(file, &desk->files, compare_files) != NULL;
}

void
desk_tick(struct desk *desk, int64_t now)
{
	struct locked_file *file, *next;

	for (file = TAILQ_FIRST(&desk->idle_files);
	     file != NULL && now - file->freed_at >= FILE_MEMORY; file = next) {
		next = TAILQ_NEXT(file, in_idle);
		TAILQ_REMOVE(&desk->idle_files, file, in_idle);
		tdelete(file, &desk->files, compare_files);
		free(file);
	}
}

void
desk_clear(struct desk *desk)
{
	for (struct holding *holding = TAILQ_FIRST(&desk->holdings), *next; holding != NULL;
	     holding = next) {
		next = TAILQ_NEXT(holding, entry);
		holding_free(holding);
	}
	tdestroy(desk->files, free);
}

static bool
is_owner(const struct holding *holding, const struct owner *owner)
{
	return !holding->ownerless && holding->owner.svid == owner->svid &&
	       holding->owner.digest == owner->digest && holding->owner.ipv6 == owner->ipv6;
}

struct holding *
holding_find(const struct locked_file *file, const struct owner *owner)
{
	struct holding *holding;

	LIST_FOREACH(holding, &file->holdings, in_file)
		if (is_owner(holding, owner))
			break;
	return holding;
}

struct holding *
holding_new(struct desk *desk, struct locked_file *file, const struct owner *owner)
{
	struct holding *holding;

	if (desk->holding_count == DESK_MAX_HOLDINGS)
		return NULL;
	holding = NEW(struct holding);
	holding->desk = desk;
	holding->file = file;
	holding->ownerless = owner == NULL;
	if (owner != NULL)
		holding->owner = *owner;
	holding->svid = SVID_FLOOR | (++desk->last_svid % SVID_FLOOR);
	holding->alarm = must(evtimer_new(desk->base, desk->advance, holding));
	TAILQ_INIT(&holding->queue);
	TAILQ_INIT(&holding->waits);
	if (LIST_EMPTY(&file->holdings))
		TAILQ_REMOVE(&desk->idle_files, file, in_idle);
	LIST_INSERT_HEAD(&file->holdings, holding, in_file);
	TAILQ_INSERT_TAIL(&desk->holdings, holding, entry);
	desk->holding_count++;
	return holding;
}

static void
discard(struct petition *petition)
{
	asker_free(petition->asker);
	petition->asker = NULL;
	petition_free(petition);
}

static void
discard_all(struct petition_queue *queue)
{
	for (struct petition *petition = TAILQ_FIRST(queue), *next; petition != NULL;
	     petition = next) {
		next = TAILQ_NEXT(petition, entry);
		petition_detach(petition);
		discard(petition);
	}
}

void
holding_free(struct holding *holding)
{
	struct desk *desk = holding->desk;

	discard_all(&holding->queue);
	discard_all(&holding->waits);
	if (holding->granted != NULL)
		discard(holding->granted);
	holding_set_post(holding, NULL);
	LIST_REMOVE(holding, in_file);
	if (LIST_EMPTY(&holding->file->holdings))
		TAILQ_INSERT_TAIL(&desk->idle_files, holding->file, in_idle);
	TAILQ_REMOVE(&desk->holdings, holding, entry);
	desk->holding_count--;
	ranges_clear(&holding->held);
	ranges_clear(&holding->unchecked);
	ranges_clear(&holding->surplus);
	event_free(holding->alarm);
	free(holding);
}

bool
holding_is_local(const struct holding *holding)
{
	return holding->post == NULL && holding->desk->service->config->locks == LOCKS_LOCAL;
}

void
holding_set_post(struct holding *holding, struct post *post)
{
	if (holding->post != NULL) {
		holding_set_anchor(holding, false);
		TAILQ_REMOVE(&holding->post->holdings, holding, at_post);
	}
	holding->post = post;
	holding->lasting = false;
	if (post != NULL)
		TAILQ_INSERT_TAIL(&post->holdings, holding, at_post);
}

void
holding_set_anchor(struct holding *holding, bool anchors)
{
	if (holding->anchors != anchors)
		holding->post->anchors += anchors ? 1 : -1U;
	holding->anchors = anchors;
}

void
holding_poke(struct holding *holding)
{
	event_active(holding->alarm, EV_TIMEOUT, 0);
}

void
holding_doubt(struct holding *holding, struct range range)
{
	ranges_put(&holding->surplus, range);
	for (size_t i = 0; i < holding->held.count; i++) {
		struct range held = holding->held.each[i];

		if (held.first <= range.last && range.first <= held.last) {
			ranges_cut(&holding->surplus, held);
			ranges_put(&holding->unchecked, held);
		}
	}
	holding->check = CHECK_TEST;
}

void
holding_release(struct holding *holding, struct range range)
{
	range.mode = MODE_EXCLUSIVE;
	ranges_cut(&holding->held, range);
	ranges_cut(&holding->unchecked, range);
	if (!holding_is_local(holding))
		ranges_put(&holding->surplus, range);
	holding->check = CHECK_TEST;
	holding->bereft = holding->bereft && holding->held.count > 0;
	holding->unsaved = holding->listed;
}

const struct holding *
holding_rival(const struct holding *holding, struct range range)
{
	const struct holding *other;

	LIST_FOREACH(other, &holding->file->holdings, in_file)
		if (other != holding && ranges_conflict(&other->held, range))
			break;
	return other;
}

struct petition *
petition_add(struct holding *holding, const struct petition *model)
{
	struct petition *petition = NEW(struct petition);

	*petition = *model;
	petition->holding = holding;
	TAILQ_INSERT_TAIL(&holding->queue, petition, entry);
	holding->desk->petition_count++;
	return petition;
}

void
petition_move_to_waits(struct petition *petition)
{
	struct holding *holding = petition->holding;

	TAILQ_REMOVE(&holding->queue, petition, entry);
	TAILQ_INSERT_TAIL(&holding->waits, petition, entry);
	petition->waits = true;
}

void
petition_detach(struct petition *petition)
{
	struct holding *holding = petition->holding;

	if (holding->asked == petition)
		holding->asked = NULL;
	TAILQ_REMOVE(petition->waits ? &holding->waits : &holding->queue, petition, entry);
	if (petition->waits)
		holding->unsaved = holding->listed;
}

void
petition_free(struct petition *petition)
{
	assert(petition->asker == NULL);
	petition->holding->desk->petition_count--;
	free(petition);
}
