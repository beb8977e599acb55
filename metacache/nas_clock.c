#include "metacache/nas_clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "metacache/policy.h"

#define MILLISECOND (META_SECOND / 1000)

/* Making one file stamps all the directories that are made for it, so they count as one object. */
#define DIR_FILEID UINT64_MAX

/* Two clocks differ in pace by less than one part in so many. NTP slews by half of that. */
#define DRIFT_DIVISOR 1000

/* Times with a fraction of a second still lag the clock by a timer interrupt. */
#define FINE_TICK (20 * MILLISECOND)

/* A write is stamped before its data is in place, and small skews go unnoticed. */
#define MARGIN_SLACK META_SECOND

/* Assumed for times in whole seconds until FSINFO has answered. */
#define UNKNOWN_TICK (60 * META_SECOND)

/* A clock that goes back further was stepped. It does not alternate between two nodes' times. */
#define MAX_NODE_SKEW (60 * META_SECOND)

/* An upper bound or a skew can be a false alarm, as a NAS may show a change late. */
#define EVIDENCE_TTL (3600 * META_SECOND)

#define MAX_FILE_SYSTEMS 32

/* So many objects must show a time before it is believed, unless `confirmed` has it. */
#define SAMPLE_COUNT 3

/* A time of the NAS, and when it held. All zeros if there is none. */
struct clock_reading {
	int64_t nas_time, at;
};

struct fs_clock {
	uint64_t fsid;
	int64_t used_at;
	struct clock_reading from_change; /* the best lower bound from a change */
	uint64_t changed_fileid;          /* of the last change */
	struct clock_reading
		confirmed; /* the best from two changes that agree, or an atime that moved */
	struct clock_reading upper; /* the least upper bound */
	struct {
		uint64_t fileid;
		struct clock_reading reading;
	} samples[SAMPLE_COUNT]; /* the latest times of that many objects */
};

struct nas_clock {
	pthread_mutex_t lock;
	struct fs_clock file_systems[MAX_FILE_SYSTEMS];
	struct clock_reading last_change; /* of the file system that changed last */

	_Atomic int64_t time_delta;         /* the largest that FSINFO has given; 0 before that */
	_Atomic int64_t skew, skew_ends_at; /* how far the clock has been seen to go back */
	atomic_bool ctime_lags;             /* an mtime has moved on without it */
	atomic_bool coarse;                 /* some ctime had no fraction of a second */
};

struct nas_clock *
nas_clock_new(void)
{
	struct nas_clock *clock = calloc(1, sizeof(*clock));

	if (clock != NULL)
		pthread_mutex_init(&clock->lock, NULL);
	return clock;
}

void
nas_clock_free(struct nas_clock *clock)
{
	if (clock != NULL)
		pthread_mutex_destroy(&clock->lock);
	free(clock);
}

/* The least that the NAS's clock shows now, if it showed at least the reading then. */
static int64_t
extrapolate(struct clock_reading reading, int64_t now)
{
	int64_t elapsed = now - reading.at;

	return reading.at != 0 ? reading.nas_time + elapsed - elapsed / DRIFT_DIVISOR : 0;
}

static int64_t
upper_bound(const struct fs_clock *fs, int64_t now)
{
	int64_t elapsed = now - fs->upper.at;

	if (fs->upper.at == 0 || elapsed > EVIDENCE_TTL)
		return INT64_MAX;
	return fs->upper.nas_time + elapsed + elapsed / DRIFT_DIVISOR;
}

static size_t
earliest_sample(const struct fs_clock *fs, int64_t now)
{
	size_t earliest = 0;

	for (size_t i = 1; i < SAMPLE_COUNT; i++)
		if (extrapolate(fs->samples[i].reading, now) <
		    extrapolate(fs->samples[earliest].reading, now))
			earliest = i;
	return earliest;
}

static int64_t
lower_bound(const struct fs_clock *fs, int64_t now)
{
	int64_t sampled = extrapolate(fs->samples[earliest_sample(fs, now)].reading, now);

	return MAX(sampled, extrapolate(fs->confirmed, now));
}

/* Takes the lock. A file system that is new replaces the one that was used least recently. */
static struct fs_clock *
lock_file_system(struct nas_clock *clock, uint64_t fsid, int64_t now)
{
	struct fs_clock *fs, *oldest = clock->file_systems;

	pthread_mutex_lock(&clock->lock);
	for (fs = oldest; fs < clock->file_systems + MAX_FILE_SYSTEMS; fs++) {
		if (fs->fsid == fsid) {
			fs->used_at = now;
			return fs;
		}
		if (fs->used_at < oldest->used_at)
			oldest = fs;
	}
	*oldest = (struct fs_clock){ .fsid = fsid, .used_at = now };
	return oldest;
}

static void
raise_reading(struct clock_reading *reading, int64_t nas_time, int64_t now)
{
	if (nas_time > extrapolate(*reading, now))
		*reading = (struct clock_reading){ nas_time, now };
}

/*
 * Programs can set an atime, and a gateway may stamp it with a clock of its own. It is believed
 * only where ticks are short, so that a wrong one can hardly hide a change, and not where it looks
 * set.
 */
static int64_t
usable_atime(const fattr3 *attributes)
{
	if (attributes->ctime.nseconds % MILLISECOND == 0 || attributes->atime.nseconds == 0 ||
	    nfstime_compare(attributes->atime, attributes->mtime) == 0)
		return 0;
	return nfstime_nanoseconds(attributes->atime);
}

void
nas_clock_sample(struct nas_clock *clock, const fattr3 *attributes, int64_t now)
{
	struct fs_clock *fs = lock_file_system(clock, attributes->fsid, now);
	int64_t ctime = nfstime_nanoseconds(attributes->ctime);
	int64_t atime = usable_atime(attributes);
	int64_t time = atime <= upper_bound(fs, now) ? MAX(ctime, atime) : ctime;
	uint64_t fileid =
		attributes->type == NF3DIR && time == ctime ? DIR_FILEID : attributes->fileid;
	size_t index = earliest_sample(fs, now);

	for (size_t i = 0; i < SAMPLE_COUNT; i++)
		if (fs->samples[i].fileid == fileid)
			index = i;
	if (time > extrapolate(fs->samples[index].reading, now) && time <= upper_bound(fs, now)) {
		fs->samples[index].fileid = fileid;
		fs->samples[index].reading = (struct clock_reading){ time, now };
	}
	pthread_mutex_unlock(&clock->lock);
	if (attributes->ctime.nseconds == 0)
		clock->coarse = true;
}

/* Linux's nfsd and NFS-Ganesha give a `time_delta` of one second whatever their times are like. */
static int64_t
tick_length(const struct nas_clock *clock, nfstime3 ctime)
{
	int64_t time_delta = clock->time_delta;

	if (ctime.nseconds != 0 && time_delta <= META_SECOND)
		return 0;
	return time_delta != 0 ? MAX(time_delta, META_SECOND) : UNKNOWN_TICK;
}

static int64_t
current_skew(const struct nas_clock *clock, int64_t now)
{
	return now < clock->skew_ends_at ? clock->skew : 0;
}

static void
forget_if_above(struct clock_reading *reading, int64_t limit, int64_t now)
{
	if (extrapolate(*reading, now) > limit)
		*reading = (struct clock_reading){ 0 };
}

/* The NAS's clock shows no more than `limit` now. */
static void
set_upper_bound(struct nas_clock *clock, struct fs_clock *fs, int64_t limit, int64_t now)
{
	int64_t went_back = extrapolate(fs->from_change, now) - limit;

	if (went_back > 0 && went_back >= current_skew(clock, now) / 2) {
		clock->skew = MAX(went_back, current_skew(clock, now));
		clock->skew_ends_at = now + EVIDENCE_TTL;
	}
	fs->upper = (struct clock_reading){ limit, now };
	forget_if_above(&fs->from_change, limit, now);
	forget_if_above(&fs->confirmed, limit, now);
	for (size_t i = 0; i < SAMPLE_COUNT; i++)
		forget_if_above(&fs->samples[i].reading, limit, now);
}

void
nas_clock_note_change(struct nas_clock *clock, const fattr3 *attributes, int64_t since, int64_t now)
{
	struct fs_clock *fs = lock_file_system(clock, attributes->fsid, now);
	int64_t ctime = nfstime_nanoseconds(attributes->ctime), elapsed = MAX(now - since, 0);
	int64_t limit = ctime + tick_length(clock, attributes->ctime) + FINE_TICK + elapsed +
			elapsed / DRIFT_DIVISOR;
	int64_t upper = upper_bound(fs, now);

	/* A ctime above the bound means that the clock has jumped ahead, or that it is a stray. */
	if (limit < upper || ctime > upper)
		set_upper_bound(clock, fs, limit, now);
	if (upper != INT64_MAX && ctime <= upper && attributes->fileid != fs->changed_fileid)
		raise_reading(&fs->confirmed, MIN(ctime, extrapolate(fs->from_change, now)), now);
	raise_reading(&fs->from_change, ctime, now);
	fs->changed_fileid = attributes->fileid;
	clock->last_change = fs->from_change;
	pthread_mutex_unlock(&clock->lock);
}

void
nas_clock_note_access(struct nas_clock *clock, const fattr3 *attributes, int64_t now)
{
	struct fs_clock *fs = lock_file_system(clock, attributes->fsid, now);
	int64_t atime = usable_atime(attributes);

	if (atime <= upper_bound(fs, now))
		raise_reading(&fs->confirmed, atime, now);
	pthread_mutex_unlock(&clock->lock);
}

void
nas_clock_note_lagging_ctime(struct nas_clock *clock)
{
	clock->ctime_lags = true;
}

void
nas_clock_note_time_delta(struct nas_clock *clock, nfstime3 time_delta)
{
	int64_t tick = MIN(MAX(nfstime_nanoseconds(time_delta), 1), EVIDENCE_TTL);

	pthread_mutex_lock(&clock->lock);
	clock->time_delta = MAX(clock->time_delta, tick);
	pthread_mutex_unlock(&clock->lock);
}

bool
nas_clock_needs_time_delta(const struct nas_clock *clock)
{
	return clock->coarse && clock->time_delta == 0;
}

int64_t
nas_clock_age(struct nas_clock *clock, const fattr3 *attributes, int64_t now)
{
	const struct fs_clock *fs = lock_file_system(clock, attributes->fsid, now);
	int64_t bound = lower_bound(fs, now), atime = usable_atime(attributes);
	int64_t stamp = nfstime_nanoseconds(attributes->ctime);

	if (clock->ctime_lags)
		stamp = MAX(stamp, nfstime_nanoseconds(attributes->mtime));
	/* An object's own atime needs no others to bear it out, as it misleads about no other. */
	if (atime <= upper_bound(fs, now))
		bound = MAX(bound, atime);
	pthread_mutex_unlock(&clock->lock);
	return MAX(bound - current_skew(clock, now) - stamp, 0);
}

int64_t
nas_clock_margin(const struct nas_clock *clock, nfstime3 ctime, int64_t now)
{
	int64_t tick = tick_length(clock, ctime), skew = current_skew(clock, now);

	/* A node whose clock is behind comes to the same tick later. That matters if ticks are
	 * long. */
	return tick + MARGIN_SLACK + (tick > 0 && skew <= MAX_NODE_SKEW ? skew : 0);
}

int64_t
nas_clock_now(struct nas_clock *clock, int64_t now)
{
	int64_t time;

	pthread_mutex_lock(&clock->lock);
	time = extrapolate(clock->last_change, now);
	pthread_mutex_unlock(&clock->lock);
	return time;
}
