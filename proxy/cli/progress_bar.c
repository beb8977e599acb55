#include "proxy/cli/progress_bar.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/cli/units.h"
#include "proxy/lib/plural.h"

#define MIN_CELLS 10
#define MAX_CELLS 30

/*
 * This is wide enough for the counts of a million files, so that the bar keeps its length as the
 * counts grow.
 */
#define STATS_WIDTH 60
#define STATS_SIZE 72

static void
format_with_total(const struct progress_bar *bar, double rate, unsigned columns,
		  char line[PROGRESS_BAR_SIZE])
{
	/* The tree may have grown since it was counted. */
	uint64_t total = MAX(bar->total, bar->done);
	double share = (double)bar->done / (double)total;
	unsigned seconds_left = (unsigned)MIN((double)(total - bar->done) / rate + 0.5, 359999);
	unsigned cells =
		columns >= STATS_WIDTH + MIN_CELLS ? MIN(columns - STATS_WIDTH, MAX_CELLS) : 0;
	char *end = line, stats[STATS_SIZE];

	if (cells > 0) {
		*end++ = '[';
		for (unsigned i = 0; i < cells; i++)
			*end++ = i < (unsigned)(share * cells) ? '#' : '-';
		end = stpcpy(end, "] ");
	}
	if (bar->in_bytes)
		snprintf(stats, sizeof(stats), "%s of %s  %s/s", SIZE_TEXT(bar->done),
			 SIZE_TEXT(total), SIZE_TEXT((uint64_t)rate));
	else
		snprintf(stats, sizeof(stats), "%" PRIu64 " of %" PRIu64 " item%s  %.0f/s",
			 bar->done, total, plural(total), rate);
	snprintf(end, PROGRESS_BAR_SIZE - (size_t)(end - line), "%3u%%  %s  %u:%02u left",
		 (unsigned)(share * 100), stats, seconds_left / 60, seconds_left % 60);
}

const char *
progress_bar_format(const struct progress_bar *bar, unsigned columns, char line[PROGRESS_BAR_SIZE])
{
	double rate = bar->seconds > 0 ? (double)bar->done / bar->seconds : 0;

	if (rate == 0 && bar->in_bytes)
		snprintf(line, PROGRESS_BAR_SIZE, "loading %s", SIZE_TEXT(bar->total));
	else if (rate == 0)
		snprintf(line, PROGRESS_BAR_SIZE, "listing: %" PRIu64 " item%s found", bar->total,
			 plural(bar->total));
	else if (bar->total_known)
		format_with_total(bar, rate, columns, line);
	else
		snprintf(line, PROGRESS_BAR_SIZE, "%" PRIu64 " item%s  %.0f/s", bar->done,
			 plural(bar->done), rate);
	if (columns > 0 && strlen(line) >= columns)
		line[columns - 1] = '\0';
	return line;
}
