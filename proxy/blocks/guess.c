#include "proxy/blocks/guess.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"

#define GUESSES 4096
#define MISSES_TO_START 8

/* For each byte that readers have read in the directory. */
#define CREDIT_FACTOR 8

/* A file that is larger than this many of the largest that was read is not waited for. */
#define ALIKE_FACTOR 64

/* Readers that have read nothing there for this long have stopped. */
#define PATIENCE (5 * SECOND)

/* So many misses count only if none is this long after the last. */
#define MEMORY MINUTE

struct guess {
	struct guesses *guesses;
	uint64_t directory;
	uint64_t credit, largest;
	int64_t read_at, not_before;
	unsigned misses;
	bool running;
};

struct guesses {
	pthread_mutex_t lock;
	struct guess slots[GUESSES];
};

struct guesses *
guesses_new(void)
{
	struct guesses *guesses = NEW(struct guesses);

	pthread_mutex_init(&guesses->lock, NULL);
	return guesses;
}

void
guesses_free(struct guesses *guesses)
{
	pthread_mutex_destroy(&guesses->lock);
	free(guesses);
}

struct guess *
guesses_note(struct guesses *guesses, uint64_t directory, uint64_t bytes, bool missed, int64_t now)
{
	struct guess *guess = &guesses->slots[directory % GUESSES];
	bool starts = false;

	pthread_mutex_lock(&guesses->lock);
	if (missed && !guess->running &&
	    (guess->directory != directory || now - guess->read_at > MEMORY))
		*guess = (struct guess){ .guesses = guesses, .directory = directory };
	if (guess->directory == directory && (missed || guess->running)) {
		guess->read_at = now;
		guess->credit += CREDIT_FACTOR * bytes;
		guess->largest = MAX(guess->largest, bytes);
		guess->misses += missed;
		starts = !guess->running && guess->misses >= MISSES_TO_START &&
			 now >= guess->not_before;
		guess->running |= starts;
	}
	pthread_mutex_unlock(&guesses->lock);
	return starts ? guess : NULL;
}

enum guess_verdict
guess_spend(struct guess *guess, uint64_t bytes, int64_t now)
{
	enum guess_verdict verdict = GUESS_GO_ON;

	pthread_mutex_lock(&guess->guesses->lock);
	if (now - guess->read_at > PATIENCE)
		verdict = GUESS_WRONG;
	else if (bytes > guess->credit)
		verdict = bytes / ALIKE_FACTOR > guess->largest ? GUESS_SKIP : GUESS_WAIT;
	else
		guess->credit -= bytes;
	pthread_mutex_unlock(&guess->guesses->lock);
	return verdict;
}

void
guess_end(struct guess *guess)
{
	pthread_mutex_lock(&guess->guesses->lock);
	guess->running = false;
	guess->misses = 0;
	guess->credit = 0;
	guess->not_before = clock_now() + SECOND;
	pthread_mutex_unlock(&guess->guesses->lock);
}
