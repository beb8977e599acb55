#include "proxy/blocks/reuse.h"

#include <sys/param.h>

/* Two reads that are fewer than this many milliseconds apart count as one. */
#define MIN_GAP 10

/*
 * Data counts as idle after this many mean gaps. With shuffled epochs, no gap is longer than two
 * epochs, and the weighted mean is 7/6 of an epoch. So this is about two and a half epochs.
 */
#define IDLE_GAPS 2.2

/*
 * A group that is read in one burst, as a single file is, shows one gap at a time, which may be far
 * shorter than the next. Such groups may be parts of one dataset, so they wait this many times
 * longer before they evict each other.
 */
#define BURST_FACTOR 4

/* A burst ends when the group has had no read for its mean gap divided by this. */
#define PAUSES_PER_GAP 16

/*
 * Even data that is read for the first time may replace a group that has had no read for
 * LONG_SILENCE, or data that has been idle for LONG_IDLE.
 */
#define LONG_SILENCE MSEC32_HOUR
#define LONG_IDLE (24 * MSEC32_HOUR)

/* A warmed dataset may have to wait for its job, so it is kept this long without a read. */
#define WARMED_GRACE (10 * MSEC32_MINUTE)

/*
 * A sample that is not read again may be replaced after a TTL, or a scan would hide the reads that
 * follow it. No one TTL suits all lengths of epoch, so the samples are divided among these.
 */
static const uint32_t sample_ttls[] = { 2 * MSEC32_SECOND, 10 * MSEC32_SECOND, MSEC32_MINUTE,
					5 * MSEC32_MINUTE, 30 * MSEC32_MINUTE, 3 * MSEC32_HOUR,
					24 * MSEC32_HOUR,  24 * MSEC32_HOUR };

#define TTL_CLASSES (sizeof(sample_ttls) / sizeof(sample_ttls[0]))
#define SAMPLES_PER_CLASS (REUSE_SAMPLES / TTL_CLASSES)

static double
idle_limit(const struct reuse_group *group)
{
	return IDLE_GAPS * group->gap;
}

static bool
comes_in_bursts(const struct reuse_group *group)
{
	return msec32_since(group->resumed_at, group->read_at) < group->gap / BURST_FACTOR;
}

/* Returns whether the sample's bytes used to be read again, but no longer are. */
static bool
sample_is_stale(const struct reuse_group *group, const struct reuse_sample *sample, msec32_t now)
{
	return sample->gap > 0 && msec32_since(sample->at, now) > idle_limit(group);
}

/*
 * Recomputes the group's `gap` and `reusing`. Each gap is weighted by its length, so that a few hot
 * files do not hide the epoch. The group is reusing if half of its samples have a gap, or half of
 * one TTL class.
 */
static void
update_estimate(struct reuse_group *group, msec32_t now)
{
	unsigned valid = 0, repeated = 0, by_class[TTL_CLASSES] = { 0 }, best_class = 0;
	double sum = 0, squares = 0;

	for (size_t i = 0; i < REUSE_SAMPLES; i++) {
		const struct reuse_sample *sample = &group->samples[i];
		double gap = sample->gap;

		if (sample->tag == 0 || sample_is_stale(group, sample, now))
			continue;
		valid++;
		if (gap == 0)
			continue;
		repeated++;
		by_class[i % TTL_CLASSES]++;
		best_class = MAX(best_class, by_class[i % TTL_CLASSES]);
		sum += gap;
		squares += gap * gap;
	}
	if (repeated > 0)
		group->gap = (uint32_t)(squares / sum);
	group->reusing =
		repeated > 0 && (2 * repeated >= valid || 2 * best_class >= SAMPLES_PER_CLASS);
}

void
reuse_note_read(struct reuse_group *group, uint64_t item, msec32_t now)
{
	size_t slot = item % REUSE_SAMPLES;
	struct reuse_sample *sample = &group->samples[slot];
	uint32_t tag = (uint32_t)(item >> 32) | 1, held = sample->tag;
	uint32_t idle = msec32_since(sample->at, now), gap = sample->gap;

	if (msec32_since(group->read_at, now) > group->gap / PAUSES_PER_GAP)
		atomic_store_explicit(&group->resumed_at, now, memory_order_relaxed);
	if (group->read_at != now)
		atomic_store_explicit(&group->read_at, now, memory_order_relaxed);
	if (tag == held) {
		if (idle < MIN_GAP)
			return;
		sample->gap = MAX(idle, gap / 4);
	} else if (held == 0 || tag < held ||
		   (gap > 0 ? sample_is_stale(group, sample, now)
			    : idle > sample_ttls[slot % TTL_CLASSES])) {
		/* The lowest tag wins, so a sample survives an epoch in a dataset of any size. */
		sample->tag = tag;
		sample->gap = 0;
	} else {
		return;
	}
	sample->at = now;
	update_estimate(group, now);
}

bool
reuse_is_idle(const struct reuse_group *new_group, struct reuse_candidate old, msec32_t now)
{
	uint32_t silence = msec32_since(old.group->read_at, now);
	bool reusing = old.group->reusing;
	bool both_bursty = comes_in_bursts(new_group) && (!reusing || comes_in_bursts(old.group));
	double factor = both_bursty ? BURST_FACTOR : 1;

	silence = MIN(silence, old.idle);
	if (reusing && old.idle <= factor * idle_limit(old.group))
		return false;
	if (old.idle > LONG_IDLE || silence > LONG_SILENCE)
		return true;
	if (!new_group->reusing)
		return false;
	/* A group that shows no reuse but is still being read may be in its first epoch. */
	return reusing ||
	       silence > MAX(factor * idle_limit(new_group), old.warmed ? WARMED_GRACE : 0);
}

bool
reuse_exceeds_share(const struct reuse_group *new_group, const struct reuse_group *old,
		    enum config_tier tier, uint64_t total)
{
	uint64_t held = old->cached[tier];

	return new_group->reusing && held > total / 4 && held / 2 > new_group->cached[tier];
}
