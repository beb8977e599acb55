#include "proxy/base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *
must(void *allocated)
{
	if (allocated == NULL) {
		fputs("nfsplusd: out of memory\n", stderr);
		_exit(EXIT_FAILURE);
	}
	return allocated;
}

void
memory_tune(void)
{
	/* By default each such buffer is mapped and faulted in anew, at ten times the cost. */
	mallopt(M_MMAP_THRESHOLD, 16 << 20);
	mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

void
memory_trim(void)
{
	malloc_trim(0);
}
