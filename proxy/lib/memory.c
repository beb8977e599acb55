#include "proxy/lib/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *
must(void *allocated)
{
	if (allocated == NULL) {
		fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
		_exit(EXIT_FAILURE);
	}
	return allocated;
}

void
memory_tune(void)
{
	/* By default each large buffer is mapped and faulted in anew, at ten times the cost. */
	mallopt(M_MMAP_THRESHOLD, 16 << 20);
	mallopt(M_TRIM_THRESHOLD, 32 << 20);
	/* With fast bins, one call can stall while it merges a million small chunks. */
	mallopt(M_MXFAST, 0);
}

void
memory_trim(void)
{
	malloc_trim(0);
}

void
memory_trim_above(uint64_t bytes)
{
	int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char text[128] = "";
	const char *pages;

	if (fd < 0)
		return;
	/* The second field is the number of resident pages. */
	pages = read(fd, text, sizeof(text) - 1) > 0 ? strchr(text, ' ') : NULL;
	close(fd);
	if (pages != NULL && strtoull(pages, NULL, 10) * (uint64_t)getpagesize() > bytes)
		memory_trim();
}
