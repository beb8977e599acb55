/*
 * Builds the synthetic NAS's replies to MNT, and to those NFSv3 calls (RFC 1813) that are needed to
 * list and read files.
 */
#ifndef SYNTH_ANSWER_H
#define SYNTH_ANSWER_H

#include "tree.h"

#define ANSWER_MAX_DATA (1U << 20) /* in a READ or a page of a listing */
#define ANSWER_ROOM (ANSWER_MAX_DATA + 1024)

struct answer {
	size_t size;      /* of what was written; 0 if that was no call */
	size_t zeros;     /* that the sender must add to end the record: a READ's data */
	struct node node; /* that the call was about, or else the root */
};

/* Writes the reply to `call` into `record`, with its record mark. */
struct answer answer(const struct shape *shape, const uint8_t *call, size_t size, uint8_t *record);

#endif
