#include "proxy/blocks/reuse.h"

#include <sys/param.h>

/* A read that comes sooner than this after the last is part of it. */
#define MIN_GAP 10

/*
 * In shuffled epochs no gap is longer than two epochs, and the measured one is 7/6 of an epoch. So
 * this is two and a half epochs.
 */
#define IDLE_GAPS 2.2

/*
 * A group that is read all at once, as one file is, shows one gap at a time, which may be far
 * shorter than the next. Such groups may be parts of one dataset, so they give each other longer.
 */
#define BURST_FACTOR 4

/* A silence of this part of a gap ends a burst. */
#define PAUSES_A_GAP 16

/* After these, even data that is read for the first time may replace it. */
#define LONG_SILENCE MOMENT_HOUR
#define LONG_IDLE (24 * MOMENT_HOUR)

/* A warmed dataset may have to wait for its job. */
#define WARMED_GRACE (10 * MOMENT_MINUTE)

/*
 * A sample that is not read again gives way after a time, or a scan would hide what follows it. No
 * one time suits all epochs, so the samples stand on rungs.
 */
static const uint32_t patience[] = { 2 * MOMENT_SECOND, 10 * MOMENT_SECOND, MOMENT_MINUTE,
				     5 * MOMENT_MINUTE, 30 * MOMENT_MINUTE, 3 * MOMENT_HOUR,
				     24 * MOMENT_HOUR,  24 * MOMENT_HOUR };

#define RUNGS (sizeof(patience) / sizeof(patience[0]))
#define RUNG_SIZE (REUSE_SAMPLES / RUNGS)

static double
idle_limit(const struct group *group)
{
	return IDLE_GAPS * group->gap;
}

static bool
comes_in_bursts(const struct group *group)
{
	return moment_since(group->resumed_at, group->read_at) < group->gap / BURST_FACTOR;
}

/* It was being read again, and no longer is. */
static bool
has_lapsed(const struct group *group, const struct sample *sample, moment now)
{
	return sample->gap > 0 && moment_since(sample->at, now) > idle_limit(group);
}

/* Each gap counts by its length, so that a few hot files do not hide the epoch. */
static void
take_stock(struct group *group, moment now)
{
	unsigned taken = 0, repeated = 0, by_rung[RUNGS] = { 0 }, best_rung = 0;
	double sum = 0, squares = 0;

	for (size_t i = 0; i < REUSE_SAMPLES; i++) {
		const struct sample *sample = &group->samples[i];
		double gap = sample->gap;

		if (sample->tag == 0 || has_lapsed(group, sample, now))
			continue;
		taken++;
		if (gap == 0)
			continue;
		repeated++;
		by_rung[i % RUNGS]++;
		best_rung = MAX(best_rung, by_rung[i % RUNGS]);
		sum += gap;
		squares += gap * gap;
	}
	if (repeated > 0)
		group->gap = (uint32_t)(squares / sum);
	group->reusing = repeated > 0 && (2 * repeated >= taken || 2 * best_rung >= RUNG_SIZE);
}

void
reuse_note(struct group *group, uint64_t item, moment now)
{
	size_t slot = item % REUSE_SAMPLES;
	struct sample *sample = &group->samples[slot];
	uint32_t tag = (uint32_t)(item >> 32) | 1, held = sample->tag;
	uint32_t idle = moment_since(sample->at, now), gap = sample->gap;

	if (moment_since(group->read_at, now) > group->gap / PAUSES_A_GAP)
		atomic_store_explicit(&group->resumed_at, now, memory_order_relaxed);
	if (group->read_at != now)
		atomic_store_explicit(&group->read_at, now, memory_order_relaxed);
	if (tag == held) {
		if (idle < MIN_GAP)
			return;
		sample->gap = MAX(idle, gap / 4);
	} else if (held == 0 || tag < held ||
		   (gap > 0 ? has_lapsed(group, sample, now) : idle > patience[slot % RUNGS])) {
		/* The lowest tag wins, so that a sample lasts an epoch in a dataset of any size. */
		sample->tag = tag;
		sample->gap = 0;
	} else {
		return;
	}
	sample->at = now;
	take_stock(group, now);
}

bool
reuse_is_idle(const struct group *newcomer, struct tenancy old, moment now)
{
	uint32_t silence = moment_since(old.group->read_at, now);
	bool reusing = old.group->reusing;
	bool alike = comes_in_bursts(newcomer) && (!reusing || comes_in_bursts(old.group));
	double factor = alike ? BURST_FACTOR : 1;

	silence = MIN(silence, old.idle);
	if (reusing && old.idle <= factor * idle_limit(old.group))
		return false;
	if (old.idle > LONG_IDLE || silence > LONG_SILENCE)
		return true;
	if (!newcomer->reusing)
		return false;
	/* While a group that shows no reuse is being read, it may be in its first epoch. */
	return reusing ||
	       silence > MAX(factor * idle_limit(newcomer), old.warmed ? WARMED_GRACE : 0);
}

bool
reuse_is_greedy(const struct group *newcomer, const struct group *old, enum config_tier tier,
		uint64_t total)
{
	uint64_t held = old->held[tier];

	return newcomer->reusing && held > total / 4 && held / 2 > newcomer->held[tier];
}
