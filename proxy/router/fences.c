#include "proxy/router/fences.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/handle.h"
#include "proxy/base/memory.h"

/* Past it, everything is fenced. */
#define MAX_FENCES 1024

/* Objects are known by hashes, as a collision costs only a wait. */
struct zone {
	enum {
		ZONE_NONE,
		ZONE_FILE,
		ZONE_ANY_FILE,
		ZONE_NAME,
	} kind;
	uint64_t hash;
	uint64_t first, last; /* bytes of a file */
};

struct footprint {
	struct zone zones[2];
};

struct fence {
	struct zone zone;
	int64_t until;
};

struct fences {
	_Atomic int64_t last_until; /* spares the lock while all is well */
	pthread_mutex_t lock;
	int64_t all_until;
	size_t count;
	struct fence list[MAX_FENCES];
};

struct fences *
fences_new(void)
{
	struct fences *fences = NEW(struct fences);

	pthread_mutex_init(&fences->lock, NULL);
	return fences;
}

void
fences_free(struct fences *fences)
{
	pthread_mutex_destroy(&fences->lock);
	free(fences);
}

static struct zone
whole_file(const nfs_fh3 *file)
{
	return (struct zone){ ZONE_FILE, handle_hash(file), 0, UINT64_MAX };
}

/* Some exports ignore case, so names that differ in ASCII case or beyond ASCII count as one. */
static struct zone
name_zone(const diropargs3 *where)
{
	char folded[NAME_MAX];
	size_t size = 0;

	for (const char *c = where->name; *c != '\0' && size < sizeof(folded); c++)
		if (isascii(*c))
			folded[size++] = (char)tolower(*c);
	return (struct zone){ .kind = ZONE_NAME,
			      .hash = XXH3_64bits_withSeed(folded, size,
							   handle_hash(&where->dir)) };
}

static struct footprint
footprint_of(const struct call *call)
{
	const WRITE3args *write = &call->args.write;
	struct footprint footprint = { 0 };
	const diropargs3 *where;

	for (unsigned i = 0; (where = call_name((struct call *)call, i)) != NULL; i++)
		footprint.zones[i] = name_zone(where);
	if (call->proc->id == NFS3_SETATTR || call->proc->id == PROC_SETACL) {
		/* A late write changes the size and times too. */
		footprint.zones[0] = whole_file(&call->args.handle);
	} else if (call->proc->id == NFS3_WRITE && write->count > 0) {
		footprint.zones[0] = whole_file(&write->file);
		footprint.zones[0].first = write->offset;
		footprint.zones[0].last =
			write->offset + MIN(write->count - 1, UINT64_MAX - write->offset);
	} else if (call_may_truncate_by_name(call)) {
		footprint.zones[1].kind = ZONE_ANY_FILE;
	}
	return footprint;
}

static bool
blocks(const struct zone *fence, const struct zone *zone)
{
	if (zone->kind == ZONE_ANY_FILE)
		return fence->kind == ZONE_FILE;
	return fence->kind == zone->kind && fence->hash == zone->hash &&
	       fence->first <= zone->last && zone->first <= fence->last;
}

static void
extend(struct fences *fences, int64_t until)
{
	fences->last_until = MAX(fences->last_until, until);
}

static void
add(struct fences *fences, struct zone zone, int64_t until, int64_t now)
{
	size_t kept = 0;

	pthread_mutex_lock(&fences->lock);
	for (size_t i = 0; i < fences->count; i++)
		if (fences->list[i].until > now)
			fences->list[kept++] = fences->list[i];
	if (kept < MAX_FENCES)
		fences->list[kept++] = (struct fence){ zone, until };
	else
		fences->all_until = MAX(fences->all_until, until);
	fences->count = kept;
	extend(fences, until);
	pthread_mutex_unlock(&fences->lock);
}

void
fences_raise(struct fences *fences, const struct call *call, int64_t until, int64_t now)
{
	struct footprint footprint = footprint_of(call);

	for (int i = 0; i < 2; i++)
		if (footprint.zones[i].kind == ZONE_FILE || footprint.zones[i].kind == ZONE_NAME)
			add(fences, footprint.zones[i], until, now);
}

void
fences_raise_file(struct fences *fences, const nfs_fh3 *file, int64_t until, int64_t now)
{
	add(fences, whole_file(file), until, now);
}

void
fences_raise_all(struct fences *fences, int64_t until)
{
	pthread_mutex_lock(&fences->lock);
	fences->all_until = MAX(fences->all_until, until);
	extend(fences, until);
	pthread_mutex_unlock(&fences->lock);
}

bool
fences_standing(const struct fences *fences, int64_t now)
{
	return fences->last_until > now;
}

int64_t
fences_in_way(struct fences *fences, const struct call *call, int64_t now)
{
	struct footprint footprint;
	int64_t until;

	if (!fences_standing(fences, now) || !proc_mutates(call->proc))
		return now;
	footprint = footprint_of(call);
	pthread_mutex_lock(&fences->lock);
	until = fences->all_until;
	for (const struct fence *fence = fences->list; fence < fences->list + fences->count;
	     fence++)
		if (blocks(&fence->zone, &footprint.zones[0]) ||
		    blocks(&fence->zone, &footprint.zones[1]))
			until = MAX(until, fence->until);
	pthread_mutex_unlock(&fences->lock);
	return until;
}
