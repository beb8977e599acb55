#include "proxy/config/spelling.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_WORD 32

static int
fold(char c)
{
	if (c == '-' || c == ' ')
		return '_';
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool
spelling_equal(const char *a, const char *b)
{
	for (; fold(*a) == fold(*b); a++, b++)
		if (*a == '\0')
			return true;
	return false;
}

/* Insertions, deletions, changes and swaps of neighbours: the optimal string alignment distance. */
static size_t
edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
	size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = { 0 };

	for (size_t i = 0; i <= LONGEST_WORD; i++)
		cost[i][0] = cost[0][i] = i;
	for (size_t i = 1; i <= rows; i++) {
		for (size_t j = 1; j <= columns; j++) {
			size_t best = cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));

			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
			    fold(a[i - 2]) == fold(b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

void
spelling_offer(struct spelling *spelling, const char *word)
{
	size_t distance = edit_distance(spelling->typed, word);
	size_t used = strlen(spelling->words);
	bool likely =
		distance <= (strlen(word) + 1) / 3 ||
		(strnlen(spelling->typed, 4) == 4 && strcasestr(word, spelling->typed) != NULL);

	if (likely && (spelling->nearest == NULL || distance < spelling->distance)) {
		spelling->nearest = word;
		spelling->distance = distance;
	}
	snprintf(spelling->words + used, sizeof(spelling->words) - used, "%s%s",
		 used > 0 ? ", " : "", word);
}

const char *
spelling_advice(struct spelling *spelling)
{
	if (spelling->nearest != NULL)
		snprintf(spelling->advice, sizeof(spelling->advice), "did you mean \"%s\"?",
			 spelling->nearest);
	else
		snprintf(spelling->advice, sizeof(spelling->advice), "choose from: %s",
			 spelling->words);
	return spelling->advice;
}
