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
	/*
	 * By default, each large buffer is mapped and faulted in anew, which costs ten times as
	 * much.
	 */
	mallopt(M_MMAP_THRESHOLD, 16 << 20);
	mallopt(M_TRIM_THRESHOLD, 32 << 20);
	/*
	 * Fast bins defer the merging of small chunks, so that one later call stalls while it
	 * merges a million of them.
	 */
	mallopt(M_MXFAST, 0);
}

void
memory_trim(void)
{
	malloc_trim(0);
}

/* Returns 0 if the size cannot be read. */
static uint64_t
resident_bytes(void)
{
	int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char text[128] = "";
	const char *second;

	if (fd < 0)
		return 0;
	second = read(fd, text, sizeof(text) - 1) > 0 ? strchr(text, ' ') : NULL;
	close(fd);
	return second != NULL ? strtoull(second, NULL, 10) * (uint64_t)getpagesize() : 0;
}

void
memory_trim_above(uint64_t bytes)
{
	if (resident_bytes() > bytes)
		memory_trim();
}
