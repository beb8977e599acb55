#include "proxy/lib/spelling.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MAX_WORD_LENGTH 32
#define ELLIPSIS "..."

static int
fold_char(char c)
{
	if (c == '-' || c == ' ')
		return '_';
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool
spelling_equal(const char *a, const char *b)
{
	for (; fold_char(*a) == fold_char(*b); a++, b++)
		if (*a == '\0')
			return true;
	return false;
}

/*
 * Counts the insertions, deletions, substitutions and swaps of adjacent letters that turn a into b.
 * This is the optimal string alignment distance.
 */
static size_t
edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, MAX_WORD_LENGTH), columns = strnlen(b, MAX_WORD_LENGTH);
	size_t cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1] = { 0 };

	for (size_t i = 0; i <= MAX_WORD_LENGTH; i++)
		cost[i][0] = cost[0][i] = i;
	for (size_t i = 1; i <= rows; i++) {
		for (size_t j = 1; j <= columns; j++) {
			size_t best =
				cost[i - 1][j - 1] + (fold_char(a[i - 1]) != fold_char(b[j - 1]));

			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && fold_char(a[i - 1]) == fold_char(b[j - 2]) &&
			    fold_char(a[i - 2]) == fold_char(b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

/* A list that does not fit ends in ELLIPSIS, and never in part of a word. */
static void
list_candidate(struct spelling *spelling, const char *word)
{
	size_t used = strlen(spelling->candidates), room = sizeof(spelling->candidates) - used;

	if (spelling->is_cut_short)
		return;
	spelling->is_cut_short = strlen(", ") + strlen(word) + sizeof(", " ELLIPSIS) > room;
	snprintf(spelling->candidates + used, room, "%s%s", used > 0 ? ", " : "",
		 spelling->is_cut_short ? ELLIPSIS : word);
}

void
spelling_add_candidate(struct spelling *spelling, const char *word)
{
	size_t distance = edit_distance(spelling->typed, word);
	bool likely =
		distance <= (strnlen(word, MAX_WORD_LENGTH) + 1) / 3 ||
		(strnlen(spelling->typed, 4) == 4 && strcasestr(word, spelling->typed) != NULL);

	if (likely && (spelling->nearest == NULL || distance < spelling->distance)) {
		spelling->nearest = word;
		spelling->distance = distance;
	}
	list_candidate(spelling, word);
}

const char *
spelling_hint(struct spelling *spelling)
{
	if (spelling->nearest != NULL)
		snprintf(spelling->hint, sizeof(spelling->hint), "did you mean \"%s\"?",
			 spelling->nearest);
	else
		snprintf(spelling->hint, sizeof(spelling->hint), "choose from: %s",
			 spelling->candidates);
	return spelling->hint;
}
