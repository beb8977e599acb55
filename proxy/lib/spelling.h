/* Matches what a user typed with the words that are valid. Any thread. */
#ifndef PROXY_LIB_SPELLING_H
#define PROXY_LIB_SPELLING_H

#include <stdbool.h>
#include <stddef.h>

/* Letter case is ignored, and "-", "_" and a space are alike. */
bool spelling_equal(const char *a, const char *b);

/* Set typed, zero the rest, and offer each valid word. */
struct spelling {
	const char *typed;
	const char *nearest; /* NULL while no word is a likely meaning */
	size_t distance;
	char candidates[256];
	char hint[288];
};

void spelling_add_candidate(struct spelling *spelling, const char *word);

/* The way out, to end a message with: the nearest word, or else all of them. */
const char *spelling_hint(struct spelling *spelling);

#endif
