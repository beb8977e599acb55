#include "metacache/nas_clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "metacache/policy.h"

#define MILLISECOND (META_SECOND / 1000)

/*
 * Creating one file stamps all the directories that are made for it. So all directories count as
 * one object, with this fileid.
 */
#define DIR_FILEID UINT64_MAX

/* We assume that clock rates differ by under one part in this many, twice NTP's largest slew. */
#define DRIFT_DIVISOR 1000

/* Even a time with a fraction of a second lags the clock by up to one timer interrupt. */
#define FINE_TICK (20 * MILLISECOND)

/*
 * Every margin includes this, because a write is stamped before its data is in place, and because
 * small skews go unnoticed.
 */
#define MARGIN_SLACK META_SECOND

/* This tick is assumed for times in whole seconds, until FSINFO has given the `time_delta`. */
#define UNKNOWN_TICK (60 * META_SECOND)

/* A clock that goes back further than this was stepped; it is not alternating between two nodes. */
#define MAX_NODE_SKEW (60 * META_SECOND)

/* An upper bound or a skew expires, because it can be wrong if the NAS showed a change late. */
#define EVIDENCE_TTL (3600 * META_SECOND)

#define MAX_FILE_SYSTEMS 32

/* This many objects must show a time before it counts as a lower bound. */
#define SAMPLE_COUNT 3

/* A clock_reading pairs a time of the NAS with our own time `at`. It is zeroed if there is none. */
struct clock_reading {
	int64_t nas_time, at;
};

struct fs_clock {
	uint64_t fsid;
	int64_t used_at;
	struct clock_reading from_change; /* the best lower bound from one change */
	uint64_t changed_fileid;          /* the object that changed last */
	struct clock_reading confirmed;   /* a lower bound from two changes, or a moved atime */
	struct clock_reading upper;       /* the least upper bound */
	struct {
		uint64_t fileid;
		struct clock_reading reading;
	} samples[SAMPLE_COUNT]; /* the latest times of different objects */
};

struct nas_clock {
	pthread_mutex_t lock;
	struct fs_clock file_systems[MAX_FILE_SYSTEMS];
	struct clock_reading last_change; /* `from_change` of the file system that changed last */

	_Atomic int64_t time_delta;         /* the largest from FSINFO; or 0 */
	_Atomic int64_t skew, skew_ends_at; /* how far the clock was seen to go back */
	atomic_bool ctime_lags;             /* an mtime has advanced without its ctime */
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

/* Advances a lower bound to `now`, allowing for a slower clock on the NAS. */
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

/* Locks `clock` and returns the state for `fsid`. A new one replaces the least recently used. */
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
 * Returns the atime, or 0 if it is no evidence. Programs can set an atime, and a gateway may stamp
 * it from its own clock. So it is ignored if it looks set, and where ticks are so long that a wrong
 * one could hide a change.
 */
static int64_t
usable_atime(const fattr3 *attributes)
{
	if (attributes->ctime.nseconds % MILLISECOND == 0 || attributes->atime.nseconds == 0 ||
	    nfstime_compare(attributes->atime, attributes->mtime) == 0)
		return 0;
	return nfstime_nanoseconds(attributes->atime);
}

static void
add_sample(struct nas_clock *clock, struct fs_clock *fs, const fattr3 *attributes, int64_t now)
{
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
	if (attributes->ctime.nseconds == 0)
		clock->coarse = true;
}

/*
 * Returns 0 for fine-grained times. Linux's nfsd and NFS-Ganesha report a `time_delta` of one
 * second whatever their resolution, so that value alone does not make times coarse.
 */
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

/* Records that the NAS's clock is at most `limit` now, and drops lower bounds above that. */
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

static void
add_change(struct nas_clock *clock, struct fs_clock *fs, const fattr3 *attributes, int64_t since,
	   int64_t now)
{
	int64_t ctime = nfstime_nanoseconds(attributes->ctime), elapsed = MAX(now - since, 0);
	int64_t limit = ctime + tick_length(clock, attributes->ctime) + FINE_TICK + elapsed +
			elapsed / DRIFT_DIVISOR;
	int64_t upper = upper_bound(fs, now);

	/* A ctime above the bound is an outlier, or means that the clock has jumped ahead. */
	if (limit < upper || ctime > upper)
		set_upper_bound(clock, fs, limit, now);
	if (upper != INT64_MAX && ctime <= upper && attributes->fileid != fs->changed_fileid)
		raise_reading(&fs->confirmed, MIN(ctime, extrapolate(fs->from_change, now)), now);
	raise_reading(&fs->from_change, ctime, now);
	fs->changed_fileid = attributes->fileid;
	clock->last_change = fs->from_change;
}

static void
add_access(struct fs_clock *fs, const fattr3 *attributes, int64_t now)
{
	int64_t atime = usable_atime(attributes);

	if (atime <= upper_bound(fs, now))
		raise_reading(&fs->confirmed, atime, now);
}

static int64_t
compute_age(const struct nas_clock *clock, const struct fs_clock *fs, const fattr3 *attributes,
	    int64_t now)
{
	int64_t bound = lower_bound(fs, now), atime = usable_atime(attributes);
	int64_t stamp = nfstime_nanoseconds(attributes->ctime);

	if (clock->ctime_lags)
		stamp = MAX(stamp, nfstime_nanoseconds(attributes->mtime));
	/* The object's own atime needs no support, because a wrong one affects no other object. */
	if (atime <= upper_bound(fs, now))
		bound = MAX(bound, atime);
	return MAX(bound - current_skew(clock, now) - stamp, 0);
}

int64_t
nas_clock_observe(struct nas_clock *clock, const fattr3 *attributes, unsigned evidence,
		  int64_t since, int64_t now)
{
	struct fs_clock *fs = lock_file_system(clock, attributes->fsid, now);
	int64_t age;

	if ((evidence & NAS_CLOCK_SAMPLE) != 0)
		add_sample(clock, fs, attributes, now);
	if ((evidence & NAS_CLOCK_CHANGED) != 0)
		add_change(clock, fs, attributes, since, now);
	if ((evidence & NAS_CLOCK_ACCESSED) != 0)
		add_access(fs, attributes, now);
	age = compute_age(clock, fs, attributes, now);
	pthread_mutex_unlock(&clock->lock);
	return age;
}

void
nas_clock_sample(struct nas_clock *clock, const fattr3 *attributes, int64_t now)
{
	nas_clock_observe(clock, attributes, NAS_CLOCK_SAMPLE, 0, now);
}

void
nas_clock_note_change(struct nas_clock *clock, const fattr3 *attributes, int64_t since, int64_t now)
{
	nas_clock_observe(clock, attributes, NAS_CLOCK_CHANGED, since, now);
}

int64_t
nas_clock_age(struct nas_clock *clock, const fattr3 *attributes, int64_t now)
{
	return nas_clock_observe(clock, attributes, 0, 0, now);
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

int64_t
nas_clock_time_delta(const struct nas_clock *clock)
{
	return clock->time_delta;
}

bool
nas_clock_needs_time_delta(const struct nas_clock *clock)
{
	return clock->coarse && clock->time_delta == 0;
}

int64_t
nas_clock_margin(const struct nas_clock *clock, nfstime3 ctime, int64_t now)
{
	int64_t tick = tick_length(clock, ctime), skew = current_skew(clock, now);

	/* A node that is behind reaches the same tick later, which matters if ticks are long. */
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
