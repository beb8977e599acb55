/* The synthetic NAS's replies: MNT, and what of NFSv3 (RFC 1813) it takes to list and to read. */
#ifndef SYNTH_ANSWER_H
#define SYNTH_ANSWER_H

#include "tree.h"

#define ANSWER_MAX_DATA (1U << 20) /* in a READ or a page of a listing */
#define ANSWER_ROOM (ANSWER_MAX_DATA + 1024)

/* Writes a whole record, with its mark, and returns its size; or 0 if `call` is not a call. */
size_t answer(const struct shape *shape, const uint8_t *call, size_t size, uint8_t *record);

#endif
