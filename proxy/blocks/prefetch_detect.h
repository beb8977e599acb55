/*
 * Detects directories whose files are being read whole, and limits how far the prefetch of such a
 * directory runs ahead of its readers. Any thread may call these functions.
 *
 * A prefetch starts after several files of one directory have missed. Each file that is read there
 * earns the prefetch credit, which it spends on the bytes that it fetches. So a wrong prediction
 * wastes only a fixed multiple of what was really read. The prefetch itself is run by the
 * prefetcher of blocks.h.
 */
#ifndef PROXY_BLOCKS_PREFETCH_DETECT_H
#define PROXY_BLOCKS_PREFETCH_DETECT_H

#include <stdbool.h>
#include <stdint.h>

struct prefetch_detector;
struct prefetch_dir;

enum prefetch_decision {
	PREFETCH_CONTINUE,
	PREFETCH_WAIT, /* the prefetch is far enough ahead of the readers */
	PREFETCH_SKIP, /* the file is much larger than any that they read */
	PREFETCH_STOP, /* the readers have stopped */
};

struct prefetch_detector *prefetch_detect_new(void);
void prefetch_detect_free(struct prefetch_detector *detector);

/*
 * Records that a file of `bytes` bytes in the directory has been read to its end. Returns NULL
 * unless a prefetch of the directory should start now. The caller must pass any other result to
 * prefetch_detect_end() in the end.
 */
struct prefetch_dir *prefetch_detect_note_read(struct prefetch_detector *detector, uint64_t dir_key,
					       uint64_t bytes, bool missed, int64_t now);

/* Asks whether the prefetch may fetch `bytes` more. PREFETCH_CONTINUE spends that much credit. */
enum prefetch_decision prefetch_detect_take_credit(struct prefetch_dir *dir, uint64_t bytes,
						   int64_t now);

/* Ends a prefetch. The next one of that directory starts a second later at the earliest. */
void prefetch_detect_end(struct prefetch_dir *dir);

#endif
