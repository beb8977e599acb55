/*
 * Which directories are being read whole, and how far a prefetch may run ahead of their readers.
 * Any thread.
 */
#ifndef PROXY_BLOCKS_PREFETCH_DETECT_H
#define PROXY_BLOCKS_PREFETCH_DETECT_H

#include <stdbool.h>
#include <stdint.h>

struct prefetch_detector;
struct prefetch_dir;

enum prefetch_decision {
	PREFETCH_CONTINUE,
	PREFETCH_WAIT, /* it is far enough ahead of the readers */
	PREFETCH_SKIP, /* they read nothing of that size */
	PREFETCH_STOP, /* they have stopped */
};

struct prefetch_detector *prefetch_detect_new(void);
void prefetch_detect_free(struct prefetch_detector *detector);

/*
 * Notes that a file of the directory has been read to its end. Returns a guess if it is time to
 * prefetch the directory; prefetch_detect_end() must then follow.
 */
struct prefetch_dir *prefetch_detect_note_read(struct prefetch_detector *detector, uint64_t dir_key,
					       uint64_t bytes, bool missed, int64_t now);

/* Asks to fetch that many bytes more, and counts them if the answer is to go on. */
enum prefetch_decision prefetch_detect_take_credit(struct prefetch_dir *dir, uint64_t bytes,
						   int64_t now);

void prefetch_detect_end(struct prefetch_dir *dir);

#endif
