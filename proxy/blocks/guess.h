/*
 * Which directories are being read whole, and how far a prefetch may run ahead of their readers.
 * Any thread.
 */
#ifndef PROXY_BLOCKS_GUESS_H
#define PROXY_BLOCKS_GUESS_H

#include <stdbool.h>
#include <stdint.h>

struct guesses;
struct guess;

enum guess_verdict {
	GUESS_GO_ON,
	GUESS_WAIT,  /* it is far enough ahead of the readers */
	GUESS_SKIP,  /* they read nothing of that size */
	GUESS_WRONG, /* they have stopped */
};

struct guesses *guesses_new(void);
void guesses_free(struct guesses *guesses);

/*
 * Notes that a file of the directory has been read to its end. Returns a guess if it is time to
 * prefetch the directory; guess_end() must then follow.
 */
struct guess *guesses_note(struct guesses *guesses, uint64_t directory, uint64_t bytes, bool missed,
			   int64_t now);

/* Asks to fetch that many bytes more, and counts them if the answer is to go on. */
enum guess_verdict guess_spend(struct guess *guess, uint64_t bytes, int64_t now);

void guess_end(struct guess *guess);

#endif
