#include "proxy/daemon/memlimit.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"

/* `buffers` may take a quarter of the memory, as sockets and writeback need some too. */
#define BUFFERS_DIVISOR 4

/* If dirty pages leave less RAM than this, the kernel may fail to allocate our socket buffers. */
#define MIN_CLEAN (64 << 20)

static bool
disable_oom_kill(void)
{
	FILE *file = fopen("/proc/self/oom_score_adj", "we");

	if (file == NULL)
		return false;
	fputs("-1000", file);
	return fclose(file) == 0;
}

void
memlimit_protect_process(void)
{
	/* Without this, our allocations may wait for writeback that only we can perform. */
	bool flusher = prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0) == 0;
	bool oom_exempt = disable_oom_kill();
	/* This keeps the code that has run in memory. Later allocations are not locked. */
	bool locked = mlockall(MCL_CURRENT | MCL_ONFAULT) == 0;

	if (!flusher || !oom_exempt || !locked)
		log_warning("running on without this protection from memory pressure:%s%s%s",
			    flusher ? ""
				    : " PR_SET_IO_FLUSHER (needs CAP_SYS_RESOURCE and Linux 5.6)",
			    oom_exempt ? "" : " oom_score_adj (needs CAP_SYS_RESOURCE)",
			    locked ? "" : " mlockall (needs CAP_IPC_LOCK)");
}

/* This is set if a file could not be opened for lack of descriptors during memlimit_compute(). */
static bool hit_fd_shortage;

static FILE *
open_file(const char *path)
{
	FILE *file = fopen(path, "re");

	hit_fd_shortage |= file == NULL && fd_shortage_check_errno(errno);
	return file;
}

/* Returns UINT64_MAX unless the file has a number above 0. A cgroup without a limit says "max". */
static uint64_t
read_number(const char *path)
{
	FILE *file = open_file(path);
	char text[32];
	uint64_t number;

	if (file == NULL)
		return UINT64_MAX;
	number = strtoull(fgets(text, sizeof(text), file) != NULL ? text : "", NULL, 10);
	fclose(file);
	return number > 0 ? number : UINT64_MAX;
}

/* Returns the lowest limit of `group` and its ancestors. This truncates `group`. */
static uint64_t
lowest_limit(const char *root, char *group, const char *name)
{
	uint64_t lowest = UINT64_MAX, limit;
	char path[PATH_MAX], *slash;

	for (;;) {
		snprintf(path, sizeof(path), "%s%s/%s", root, group, name);
		limit = read_number(path);
		lowest = MIN(lowest, limit);
		if ((slash = strrchr(group, '/')) == NULL)
			return lowest;
		*slash = '\0';
	}
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:GROUP, and CONTROLLERS is empty for cgroup v2. */
static uint64_t
cgroup_line_limit(char *line)
{
	char *controllers, *group = line;

	line[strcspn(line, "\n")] = '\0';
	strsep(&group, ":");
	controllers = strsep(&group, ":");
	if (group == NULL)
		return UINT64_MAX;
	if (controllers[0] == '\0')
		return lowest_limit("/sys/fs/cgroup", group, "memory.max");
	if (strstr(controllers, "memory") != NULL)
		return lowest_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
	return UINT64_MAX;
}

static uint64_t
ram_size(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* Returns the size of the RAM, or our cgroup's limit if that is lower. */
static uint64_t
usable_memory(void)
{
	uint64_t memory = ram_size();
	FILE *groups = open_file("/proc/self/cgroup");
	char line[PATH_MAX];

	if (groups == NULL)
		return memory;
	while (fgets(line, sizeof(line), groups) != NULL) {
		uint64_t limit = cgroup_line_limit(line);

		memory = MIN(memory, limit);
	}
	fclose(groups);
	return memory;
}

/* Only we can clean dirty NFS pages, so we must fit in the RAM that they may not fill. */
static uint64_t
non_dirtyable_memory(void)
{
	uint64_t ram = ram_size(), percent = read_number("/proc/sys/vm/dirty_ratio");

	if (percent != UINT64_MAX)
		return ram / 100 * (100 - MIN(percent, 100));
	return ram - MIN(read_number("/proc/sys/vm/dirty_bytes"), ram / 2);
}

static uint64_t
clamp_buffers(uint64_t buffers)
{
	uint64_t limit = usable_memory(), clean = non_dirtyable_memory();
	uint64_t memory = MIN(limit, clean);
	uint64_t maximum = MAX(memory / BUFFERS_DIVISOR, (uint64_t)CONFIG_MIN_BUFFERS);

	if (clean < MIN_CLEAN)
		log_warning("dirty pages may fill all but %" PRIu64
			    "M of the RAM, and heavy writing can then end in the OOM killer; "
			    "lower vm.dirty_ratio",
			    clean >> 20);
	if (buffers <= maximum)
		return buffers;
	log_warning("buffers is lowered to %" PRIu64 "M, as this host or cgroup has only %" PRIu64
		    "M of memory%s",
		    maximum >> 20, memory >> 20,
		    clean < limit ? " beside dirty pages (vm.dirty_ratio)" : "");
	return maximum;
}

static uint64_t
clamp_cache(const char *key, const struct config_amount *amount)
{
	uint64_t memory = usable_memory();
	uint64_t limit = amount->bytes + (uint64_t)(amount->share * (double)memory);

	if (limit > memory / 2) {
		limit = memory / 2;
		log_warning("%s is lowered to %" PRIu64
			    "M, as this host or cgroup has only %" PRIu64 "M of memory",
			    key, limit >> 20, memory >> 20);
	}
	return MAX(limit, CONFIG_MIN_METADATA_MEMORY);
}

bool
memlimit_compute(const struct config *config, struct memory_limits *limits)
{
	hit_fd_shortage = false;
	limits->buffers = clamp_buffers(config->buffers);
	limits->blocks = clamp_cache("block_memory", &config->block_memory);
	limits->metadata = clamp_cache("metadata_memory", &config->metadata_memory);
	return !hit_fd_shortage;
}
