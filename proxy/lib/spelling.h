/*
 * Matches a word that a user typed against the valid words, and makes the "did you mean" part of an
 * error message. Any thread may call these functions.
 */
#ifndef PROXY_LIB_SPELLING_H
#define PROXY_LIB_SPELLING_H

#include <stdbool.h>
#include <stddef.h>

/* Compares two words. Letter case is ignored, and "-", "_" and a space count as equal. */
bool spelling_equal(const char *a, const char *b);

/*
 * A search for the word that the user meant. Set `typed`, zero the other fields, and call
 * spelling_add_candidate() for each valid word.
 */
struct spelling {
	const char *typed;
	const char *nearest; /* the closest candidate, or NULL if none is close */
	size_t distance;
	char candidates[320];
	bool is_cut_short; /* `candidates` lacks some */
	char hint[352];
};

void spelling_add_candidate(struct spelling *spelling, const char *word);

/* Returns spelling->hint, which suggests the nearest candidate or else lists them all. */
const char *spelling_hint(struct spelling *spelling);

#endif
