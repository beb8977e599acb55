#include "proxy/admin/process_status.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

static json_t *
cpu_seconds(void)
{
	struct timespec used;

	if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) != 0)
		return json_null();
	return json_real(clock_seconds(used.tv_sec * SECOND + used.tv_nsec));
}

static json_t *
resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	const char *second = NULL;
	char line[128];

	if (file == NULL)
		return json_null();
	if (fgets(line, sizeof(line), file) != NULL)
		second = strchr(line, ' ');
	fclose(file);
	return second != NULL ? json_integer(strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE))
			      : json_null();
}

static json_t *
open_files(void)
{
	DIR *dir = opendir("/proc/self/fd");
	const struct dirent *entry;
	json_int_t count = -1; /* do not count the descriptor of `dir` */

	if (dir == NULL)
		return json_null();
	while ((entry = readdir(dir)) != NULL)
		count += entry->d_name[0] != '.';
	closedir(dir);
	return json_integer(count);
}

static json_t *
max_open_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
		return json_null();
	return json_integer((json_int_t)limit.rlim_cur);
}

json_t *
process_report(void)
{
	return must(json_pack("{s:o, s:o, s:o, s:o}", "cpu_s", cpu_seconds(), "rss_bytes",
			      resident_bytes(), "open_files", open_files(), "max_open_files",
			      max_open_files()));
}
